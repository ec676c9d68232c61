package likeiwarp

import (
	"context"
	"errors"
	"fmt"

	cm "github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/verbs/driver"
)

// connection is what the filter keeps of an ID until its QP is connected.
type connection struct {
	own     cm.Params // of a dialer
	request cm.Event  // unfiltered, of the side that accepts
}

var errNoLookups = fmt.Errorf("iWARP has no lookups: %w", errors.ErrUnsupported)

func (d *device) wrapCM(t *cm.Table) {
	inner := *t
	t.Listen = func(config cm.ListenConfig) (cm.ID, error) {
		if config.Protocol == cm.ProtocolUDP {
			return cm.ID{}, errNoLookups
		}
		return inner.Listen(config)
	}
	t.Connect = func(id driver.Handle, params cm.Params) error {
		d.keep(id, &connection{own: params})
		return inner.Connect(id, params)
	}
	t.Establish = func(driver.Handle) error { return nil }
	t.Accept = func(id driver.Handle, params cm.Params) error {
		request := d.kept(id).request
		if err := d.join(params, request, true); err != nil {
			return err
		}
		return inner.Accept(id, params)
	}
	t.NextEvent = func(ctx context.Context, id driver.Handle) (cm.Event, error) {
		event, err := inner.NextEvent(ctx, id)
		switch {
		case err != nil:
		case event.Type == cm.EventRequest:
			d.keep(event.Request.Handle, &connection{request: event})
		case event.Type == cm.EventReply:
			err = errors.Join(d.join(d.kept(id).own, event, false), inner.Establish(id))
		}
		peer := event.Peer
		event.Attr = driver.QPAttr{}
		event.Peer = cm.Params{InitiatorDepth: peer.InitiatorDepth, ResponderResources: peer.ResponderResources, PrivateData: peer.PrivateData}
		return event, err
	}
	t.Close = func(id driver.Handle) error {
		d.mu.Lock()
		delete(d.ids, id)
		d.mu.Unlock()
		return inner.Close(id)
	}
}

func (d *device) keep(id driver.Handle, c *connection) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ids[id] = c
}

func (d *device) kept(id driver.Handle) *connection {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.ids[id]
}

// join takes a QP from INIT to RTS, as the peer's request or reply asks.
func (d *device) join(own cm.Params, peer cm.Event, accepted bool) error {
	d.mu.Lock()
	qp, dialer := d.byNum[own.QPN], d.byNum[peer.Peer.QPN]
	d.mu.Unlock()
	if qp == nil {
		return fmt.Errorf("%w: there is no QP %#x", driver.ErrInvalid, own.QPN)
	}
	if accepted && dialer != qp {
		qp.dialer.Store(dialer)
	}
	attr := peer.Attr
	attr.RNRRetries = 0
	attr.InitiatorDepth = min(own.InitiatorDepth, peer.Peer.ResponderResources)
	attr.ResponderResources = own.ResponderResources
	rules, _ := driver.RC.Transport() // a known type
	for _, state := range []driver.QPState{driver.StateRTR, driver.StateRTS} {
		attr.State = state
		required, _, _ := rules.Transition(state-1, state)
		if err := qp.modify(attr, required|driver.AttrState); err != nil {
			return err
		}
	}
	return nil
}
