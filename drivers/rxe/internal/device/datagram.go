package device

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/verbena/verbena/drivers/rxe/internal/roce"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/udp"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

func (d *Device) createAH(domain driver.Handle, attr driver.AHAttr) (driver.Handle, error) {
	return create(d, kindAH, func() (driver.Handle, error) {
		route, err := d.route(&attr, true)
		if err != nil {
			return nil, err
		}
		d.holdPeer(route.To)
		return &roce.AH{PD: &domain.(*pd).PD, Route: route}, nil
	})
}

func (d *Device) destroyAH(ah driver.Handle) error {
	return d.destroy(kindAH, func() error {
		d.releasePeer(d.peers[ah.(*roce.AH).Route.To])
		return nil
	})
}

// hasMulticast is false for IPv6 on loopback, to which Linux gives no route for it.
func (d *Device) hasMulticast() bool {
	return udp.HasMulticast && (d.Addr().Addr().Is4() || d.place.netdev.Flags&net.FlagLoopback == 0)
}

func (d *Device) attachMulticast(handle driver.Handle, group driver.GID, _ uint16) error {
	return d.do(func() error {
		q, addr := handle.(*qpHandle).QP, group.Addr()
		switch {
		case !d.hasMulticast():
			return fmt.Errorf("multicast needs Linux, and with IPv6 an interface other than loopback: %w", errors.ErrUnsupported)
		case !addr.IsMulticast() || addr.Is4() != d.Addr().Addr().Is4():
			return fmt.Errorf("%w: %v is not a multicast group in the IP version of %v", driver.ErrInvalid, addr, d.Addr().Addr())
		}
		first, err := d.engine.Attach(q, group)
		if !first {
			return err
		}
		if err = d.join(group); err != nil {
			_, _ = d.engine.Detach(q, group) // it has just been attached
		}
		return err
	})
}

// join opens a socket for a group. It is always watched, so that polls do not
// cost more with each group.
func (d *Device) join(group driver.GID) error {
	var socket *udp.Link
	config := udp.Config{Addr: netip.AddrPortFrom(group.Addr(), wire.Port), Interface: d.place.netdev.Index, ReceiveBuffer: defaultReceiveBuffer}
	config.Ready = func() {
		_ = d.do(func() error { // a device that is gone needs no packets
			if d.groups[group] == socket {
				socket.Poll(d.impair.receiver(d))
				socket.Arm()
			}
			return nil
		})
	}
	if d.capture != nil {
		config.Tap = d.capture.write
	}
	socket, err := udp.Open(config)
	if err != nil {
		return err
	}
	d.groups[group] = socket
	socket.WantIPHeader()
	socket.Arm()
	return nil
}

func (d *Device) detachMulticast(handle driver.Handle, group driver.GID, _ uint16) error {
	d.mu.Lock()
	last, err := d.engine.Detach(handle.(*qpHandle).QP, group)
	socket := d.groups[group]
	if !last || socket == nil {
		d.mu.Unlock()
		return err
	}
	delete(d.groups, group)
	stopped := socket.Close()
	d.mu.Unlock()
	<-stopped
	return nil
}
