package ucma

import (
	"context"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/cm/driver"
)

// join gives each membership an ID of its own, whose end leaves the group.
func (d *device) join(ctx context.Context, config driver.JoinConfig) (group driver.Group, err error) {
	// On RoCE the kernel would join any address.
	if !config.Group.IsMulticast() {
		return group, fmt.Errorf("%w: %v is not a multicast address", driver.ErrInvalid, config.Group)
	}
	route := driver.RouteConfig{
		Local: netip.AddrPortFrom(config.Local, 0), Remote: netip.AddrPortFrom(config.Group, 0), Protocol: driver.ProtocolUDP,
	}
	group.ID, err = d.resolve(ctx, route)
	if err != nil {
		return group, err
	}
	i := group.ID.Handle.(*id)
	in := joinMcast{UID: anyUID, ID: i.num}
	in.AddrSize, _ = in.Addr.set(route.Remote) // resolve has taken it
	if config.SendOnly {
		in.JoinFlags = joinSendOnly
	}
	err = i.do(func(c *channel) error { return call(c, cmdJoin, &in, &in.Response, new(uint32)) })
	if err == nil {
		err = i.await(ctx, func(_ *channel, event *eventResp) (done bool, err error) {
			if event.Event == eventJoinError {
				return true, unix.Errno(-event.Status)
			}
			group.Attr = event.UD.destination()
			return event.Event == eventJoined, nil
		})
	}
	if err != nil {
		i.close()
		return driver.Group{}, explain("join the group", err)
	}
	return group, nil
}
