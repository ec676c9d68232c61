package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	cmdriver "github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/verbs/driver"
)

// Acceptor is the passive half of the cm interface, for QPs that connect only through
// that. A listener serves one connection.
type Acceptor struct {
	// Listen listens on a free port of the device's address.
	Listen func(hca driver.Handle, addr netip.Addr) (listener driver.Handle, at netip.AddrPort, err error)
	// Accept waits for the request, and answers it with the QP and the read depths of attr.
	Accept func(ctx context.Context, listener driver.Handle, qp driver.QP, attr driver.QPAttr) error
	// Close closes the listener and its connection.
	Close func(listener driver.Handle) error
}

type listener struct{ id, request driver.Handle }

var errNoCM = fmt.Errorf("the device connects only through cm, and offers none; a kernel device needs `modprobe rdma_ucm`: %w", errors.ErrUnsupported)

func (d *Device) acceptor() Acceptor {
	return Acceptor{Listen: d.listen, Accept: d.accept, Close: d.closeListener}
}

func (d *Device) listen(_ driver.Handle, addr netip.Addr) (driver.Handle, netip.AddrPort, error) {
	if d.CM == nil {
		return nil, netip.AddrPort{}, errNoCM
	}
	if !addr.IsValid() {
		return nil, netip.AddrPort{}, fmt.Errorf("%w: the device's interface has no IP address", cmdriver.ErrNoRoute)
	}
	id, err := d.CM.Listen(cmdriver.ListenConfig{Local: netip.AddrPortFrom(addr, 0), Protocol: cmdriver.ProtocolTCP, Backlog: 1})
	return &listener{id: id.Handle}, id.Local, err
}

func (d *Device) accept(ctx context.Context, handle driver.Handle, qp driver.QP, attr driver.QPAttr) error {
	l := handle.(*listener)
	if l.request != nil {
		return fmt.Errorf("%w: the listener has its connection", driver.ErrInvalid)
	}
	for l.request == nil {
		event, err := d.CM.NextEvent(ctx, l.id)
		if err != nil {
			return err
		}
		l.request = event.Request.Handle
	}
	return d.CM.Accept(l.request, Params(qp, attr))
}

// Params returns what a QP says of itself to the connection manager.
func Params(qp driver.QP, attr driver.QPAttr) cmdriver.Params {
	return cmdriver.Params{QPN: qp.Num, InitiatorDepth: attr.InitiatorDepth, ResponderResources: attr.ResponderResources, Retries: attr.Retries}
}

func (d *Device) closeListener(handle driver.Handle) error {
	l := handle.(*listener)
	var err error
	if l.request != nil {
		err = d.CM.Close(l.request)
	}
	return errors.Join(err, d.CM.Close(l.id))
}

func (c *client) acceptor() Acceptor {
	return Acceptor{
		Close: c.destroy,
		// The agent listens only on the address that is in its facts.
		Listen: func(hca driver.Handle, addr netip.Addr) (driver.Handle, netip.AddrPort, error) {
			r, err := c.call("Listen", request{}, hca)
			return r.Object, netip.AddrPortFrom(addr, uint16(r.N)), err
		},
		Accept: func(_ context.Context, listener driver.Handle, qp driver.QP, attr driver.QPAttr) error {
			return c.do("Accept", request{Attr: attr}, listener, qp.Handle)
		},
	}
}

func (c *call) listen(_ *request, o []*object) error {
	listener, at, err := c.device.Acceptor.Listen(o[0].handle, c.facts.Addr)
	c.N = int(at.Port())
	return c.add(&object{kind: kindListener, handle: listener, destroy: c.device.Acceptor.Close}, err)
}

// accept is not cut short as other waits are, since that could lose the request. The
// client has sent it already.
func (c *call) accept(req *request, o []*object) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), acceptLimit)
	defer cancel()
	queues := &o[1].queues
	if queues.state != driver.StateInit {
		return fmt.Errorf("%w: the QP is not in state INIT", driver.ErrInvalid)
	}
	err := c.device.Acceptor.Accept(ctx, o[0].handle, queues.qp, req.Attr)
	if err == nil {
		queues.state = driver.StateRTS
	}
	return err
}
