package ucma

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/sysfs"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// resolveTimeoutMS bounds the search for a neighbour, and that for a path.
const resolveTimeoutMS = 5000

// device is the kernel device that IDs must be on. rdma_cm itself serves all.
type device struct {
	guid    uint64
	root    string // of sysfs
	index   func() (uint32, bool)
	removed <-chan struct{}
}

// Offer returns the cm interface of a kernel device, unless the kernel lacks
// rdma_ucm or has no connection manager for that type of node, as for EFA.
// removed is closed when the device goes away.
func Offer(dev sysfs.Device, removed <-chan struct{}) (iface.Offer, bool) {
	_, err := os.Stat(filepath.Join(dev.Root(), "class", "misc", "rdma_cm"))
	if err != nil || dev.NodeType != sysfs.NodeCA && dev.NodeType != sysfs.NodeRNIC {
		return iface.Offer{}, false
	}
	d := &device{guid: dev.GUID, root: dev.Root(), index: sync.OnceValues(dev.Index), removed: removed}
	return driver.Def.Offer(iface.V(1, 1), &driver.Table{
		Listen:     d.listen,
		Resolve:    d.resolve,
		Bind:       d.bind,
		Join:       d.join,
		Connect:    func(h verbs.Handle, p driver.Params) error { return h.(*id).connect(p) },
		Establish:  func(h verbs.Handle) error { return h.(*id).establish() },
		Accept:     func(h verbs.Handle, p driver.Params) error { return h.(*id).accept(paramOf(p)) },
		Reject:     func(h verbs.Handle, data []byte) error { return h.(*id).reject(data) },
		Disconnect: func(h verbs.Handle) error { return h.(*id).disconnect() },
		NextEvent:  func(ctx context.Context, h verbs.Handle) (driver.Event, error) { return h.(*id).nextEvent(ctx) },
		Close: func(h verbs.Handle) error {
			h.(*id).close()
			return nil
		},
	}), true
}

func (d *device) isRemoved() bool {
	select {
	case <-d.removed:
		return true
	default:
		return false
	}
}

// notLoopback refuses what rdma_cm takes for a wildcard: a listener on 127.0.0.1
// would hear the whole network.
func notLoopback(addr netip.AddrPort) error {
	if addr.Addr().IsLoopback() {
		return fmt.Errorf("%w: a kernel device has no loopback address; use its own", driver.ErrNoRoute)
	}
	return nil
}

// ours describes an ID, if it is on this device.
func (i *id) ours(c *channel) (driver.ID, error) {
	described, err := i.describe(c)
	if err == nil && described.OtherDevice {
		err = fmt.Errorf("%w: %v belongs to another device", driver.ErrNoRoute, described.Local.Addr())
	}
	if err == nil && i.iwarp && i.qpType != verbs.RC {
		err = fmt.Errorf("iWARP has no datagrams, and no QPs but RC: %w", errors.ErrUnsupported)
	}
	return described, err
}

func (d *device) listen(config driver.ListenConfig) (driver.ID, error) {
	needsTwin := config.Local.Addr() == netip.IPv6Unspecified() && !config.IPv6Only && d.hostHasIWARP()
	config.IPv6Only = config.IPv6Only || needsTwin
	listener, err := d.bind(config)
	if err != nil {
		return listener, err
	}
	i := listener.Handle.(*id)
	err = i.do(func(c *channel) error {
		i.listening = true
		err := send(c, cmdListen, &listen{ID: i.num, Backlog: uint32(config.Backlog)})
		if needsTwin && (err == nil || errors.Is(err, unix.EAFNOSUPPORT)) {
			return i.listenOnIPv4(c, listener.Local.Port(), config.Backlog)
		}
		return err
	})
	if err != nil {
		i.close()
		return driver.ID{}, explain("listen", err)
	}
	return listener, nil
}

func (d *device) bind(config driver.ListenConfig) (bound driver.ID, err error) {
	if err := notLoopback(config.Local); err != nil {
		return bound, err
	}
	var address bind
	if address.AddrSize, err = address.Addr.set(config.Local); err != nil {
		return bound, err
	}
	i, err := d.newID(config.Protocol, config.Layout, config.Type)
	if err != nil {
		return bound, err
	}
	address.ID = i.num
	err = i.do(func(c *channel) error {
		// Left unset, it would follow the host's net.ipv6.bindv6only.
		if config.Local.Addr().Is6() {
			if err := setIDFlag(c, i.num, optionAFOnly, config.IPv6Only); err != nil {
				return err
			}
		}
		if config.ReusePort {
			if err := setIDFlag(c, i.num, optionReuseAddr, true); err != nil {
				return err
			}
		}
		err := send(c, cmdBind, &address)
		if errors.Is(err, unix.EADDRNOTAVAIL) && config.Local.Port() != 0 && i.canBind(c, config.Local.Addr()) {
			return unix.EADDRINUSE
		}
		if err != nil {
			return err
		}
		bound, err = i.ours(c)
		return err
	})
	if err != nil {
		i.close()
		return driver.ID{}, explain("bind", err)
	}
	bound.Remote = netip.AddrPort{}
	return bound, nil
}

// canBind tells apart the two causes of EADDRNOTAVAIL. The kernel also says that of
// a port in use, if the ID or the port's holder has a wildcard.
func (i *id) canBind(c *channel, addr netip.Addr) bool {
	anyPort := bind{ID: i.num}
	anyPort.AddrSize, _ = anyPort.Addr.set(netip.AddrPortFrom(addr, 0)) // it was taken with a port
	return send(c, cmdBind, &anyPort) == nil
}

func (d *device) resolve(ctx context.Context, config driver.RouteConfig) (route driver.ID, err error) {
	if err := notLoopback(config.Remote); err != nil {
		return route, err
	}
	addresses := resolveAddr{TimeoutMS: resolveTimeoutMS}
	if addresses.SrcSize, err = addresses.SrcAddr.set(config.Local); err != nil {
		return route, err
	}
	if addresses.DstSize, err = addresses.DstAddr.set(config.Remote); err != nil {
		return route, err
	}
	i, err := d.newID(config.Protocol, config.Layout, config.Type)
	if err != nil {
		return route, err
	}
	addresses.ID = i.num
	if err = i.do(func(c *channel) error { return i.startResolving(c, config, &addresses) }); err == nil {
		err = i.await(ctx, func(c *channel, event *eventResp) (done bool, err error) {
			switch event.Event {
			case eventAddrResolved:
				route, err = i.ours(c)
				// The path to a group comes from joining it.
				if err != nil || i.isLookup() && config.Remote.Addr().IsMulticast() {
					return true, err
				}
				err = send(c, cmdResolveRoute, &resolveRoute{ID: i.num, TimeoutMS: resolveTimeoutMS})
			case eventAddrError:
				err = unix.Errno(-event.Status)
			case eventRouteError:
				err = fmt.Errorf("%w: the subnet has no path to it (%s)", driver.ErrUnreachable, unix.Errno(-event.Status).Error())
			}
			return event.Event == eventRouteResolved, err
		})
	}
	if err != nil {
		i.close()
		return driver.ID{}, explain("resolve the address", err)
	}
	return route, nil
}

func (i *id) startResolving(c *channel, config driver.RouteConfig, addresses *resolveAddr) error {
	// Left unset, each follows what the administrator chose for the device.
	if config.TrafficClass != nil {
		if err := setIDOption(c, i.num, optionTOS, *config.TrafficClass); err != nil {
			return err
		}
	}
	if config.Timeout != nil && i.qpType != verbs.UD && i.qpType != verbs.UC {
		if err := setIDOption(c, i.num, optionACKTimeout, *config.Timeout); err != nil {
			return err
		}
	}
	if config.ReusePort {
		if err := setIDFlag(c, i.num, optionReuseAddr, true); err != nil {
			return err
		}
	}
	return send(c, cmdResolveAddr, addresses)
}

func paramOf(p driver.Params) connParam {
	param := connParam{
		Valid: 1, QPNum: p.QPN, FlowControl: 1, InitiatorDepth: p.InitiatorDepth, ResponderResources: p.ResponderResources,
		RetryCount: p.Retries, RNRRetryCount: p.RNRRetries,
	}
	if p.SRQ {
		param.SRQ, param.FlowControl = 1, 0 // a shared queue has no credits to give
	}
	param.PrivateDataLen = uint8(copy(param.PrivateData[:], p.PrivateData))
	return param
}

func (i *id) connect(p driver.Params) error {
	in := connect{ID: i.num, ConnParam: paramOf(p)}
	if i.iwarp {
		return i.startDial(in)
	}
	return explain("connect", i.do(func(c *channel) error { return send(c, cmdConnect, &in) }))
}

func (i *id) establish() error {
	if i.iwarp {
		return nil
	}
	return i.accept(connParam{}) // one that is not Valid confirms a reply
}

func (i *id) accept(param connParam) error {
	in := accept{UID: anyUID, ID: i.num, ConnParam: param}
	return explain("accept", i.do(func(c *channel) error { return send(c, cmdAccept, &in) }))
}

func (i *id) reject(data []byte) error {
	in := reject{ID: i.num}
	in.PrivateDataLen = uint8(copy(in.PrivateData[:], data))
	return explain("reject", i.do(func(c *channel) error { return send(c, cmdReject, &in) }))
}

func (i *id) disconnect() error {
	return explain("disconnect", i.do(func(c *channel) error { return send(c, cmdDisconnect, &disconnect{ID: i.num}) }))
}
