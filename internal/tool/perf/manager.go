package perf

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/verbs"
)

// connectLimit bounds each connection through cm.
const connectLimit = time.Minute

// listen listens for the client's QPs, on the control stream's address if the device
// has that, and otherwise on the first of the host's that it has.
func (c *control) listen(hca *verbs.Context) (*cm.Listener, error) {
	addrs, err := c.ownAddresses(hca)
	if err != nil {
		return nil, err
	}
	for _, addr := range addrs {
		listener, err := cm.Listen(c.ctx, netip.AddrPortFrom(addr, 0).String(), cm.WithDevice(hca))
		if !errors.Is(err, cm.ErrNoRoute) {
			return listener, err
		}
	}
	return nil, fmt.Errorf("%w: to connect through cm, give the device's interface an IP address", cm.ErrNoRoute)
}

func (c *control) ownAddresses(hca *verbs.Context) ([]netip.Addr, error) {
	all, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	var addrs []netip.Addr
	for _, each := range all {
		prefix, err := netip.ParsePrefix(each.String())
		if err == nil && !prefix.Addr().IsLinkLocalUnicast() {
			addrs = append(addrs, prefix.Addr())
		}
	}
	// A userspace device may be on a loopback address that no interface lists.
	gids, _ := hca.QueryGIDs(1) // without them, the others may do
	for _, e := range gids {
		if e.GID.Addr().IsLoopback() {
			addrs = append(addrs, e.GID.Addr())
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare) // IPv4 first
	if conn, ok := c.conn.(net.Conn); ok {
		if tcp, ok := conn.LocalAddr().(*net.TCPAddr); ok {
			addrs = slices.Insert(addrs, 0, tcp.AddrPort().Addr().Unmap())
		}
	}
	return addrs, nil
}

// connectEach connects the QPs one after another, so that both ends have them in the
// same order.
func (e *end) connectEach(ctx context.Context, connect func(context.Context, *verbs.QP) (*cm.Conn, error)) error {
	for _, qp := range e.qps {
		limited, cancel := context.WithTimeout(ctx, connectLimit)
		conn, err := connect(limited, qp)
		cancel()
		if ctx.Err() != nil && err != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
		e.conns = append(e.conns, conn)
	}
	return nil
}

func (e *end) dial(ctx context.Context, address string) error {
	return e.connectEach(ctx, func(ctx context.Context, qp *verbs.QP) (*cm.Conn, error) {
		return cm.Dial(ctx, address, cm.WithQP(qp), cm.WithRNRDelay(rnrDelay))
	})
}

func (e *end) accept(ctx context.Context, listener *cm.Listener) error {
	return e.connectEach(ctx, func(ctx context.Context, qp *verbs.QP) (*cm.Conn, error) {
		request, err := listener.Next(ctx)
		if err != nil {
			return nil, err
		}
		defer request.Close()
		return request.Accept(ctx, qp, cm.WithRNRDelay(rnrDelay))
	})
}
