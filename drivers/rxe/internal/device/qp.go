package device

import (
	"context"
	"slices"

	"github.com/verbena/verbena/drivers/rxe/internal/roce"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// qp is a queue pair. Only an XRC receive QP can have more than one handle.
type qp struct {
	*roce.QP
	d       *Device
	peer    *peer
	domain  *domain
	handles []*qpHandle
}

type qpHandle struct {
	*qp
	raise func(driver.EventType)
}

var services = map[driver.QPType]wire.Service{driver.RC: wire.RC, driver.UC: wire.UC, driver.UD: wire.UD}

func (d *Device) createQP(domain driver.Handle, config driver.QPConfig) (driver.QP, error) {
	rules, err := config.Type.Transport()
	if err != nil {
		return driver.QP{}, err
	}
	p := domain.(*pd)
	srq, _ := config.SRQ.(*roce.SRQ)
	return create(d, kindQP, func() (driver.QP, error) {
		if config.Type == driver.UD {
			d.network.WantIPHeader()
		}
		return d.newQP(p.owner, config.Cookie, roce.QPConfig{
			Transport: rules, Service: services[config.Type], PD: &p.PD,
			SendCQ: queueOf(config.SendCQ), RecvCQ: queueOf(config.RecvCQ), SRQ: srq, Cap: config.Cap,
		})
	})
}

func (d *Device) newQP(o *owner, cookie uint64, config roce.QPConfig) (driver.QP, error) {
	inner, err := d.engine.NewQP(config)
	if err != nil {
		return driver.QP{}, err
	}
	q := &qp{QP: inner, d: d}
	inner.Raise = func(event driver.EventType) {
		for _, h := range q.handles {
			h.raise(event)
		}
	}
	return q.open(o, cookie), nil
}

func (q *qp) open(o *owner, cookie uint64) driver.QP {
	h := &qpHandle{q, o.raiser(cookie)}
	q.handles = append(q.handles, h)
	return driver.QP{Handle: h, Num: q.Num(), Cap: q.Query().Cap, PostSend: q.postSend, PostRecv: q.postRecv}
}

func (q *qp) postSend(wrs []driver.SendWR) (int, error) {
	d := q.d
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return 0, d.err
	}
	n, err := q.PostSend(wrs)
	d.engine.SendDeferred()
	d.flush()
	d.setAlarm()
	return n, err
}

func (q *qp) postRecv(wrs []driver.RecvWR) (int, error) {
	d := q.d
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return 0, d.err
	}
	return q.PostRecv(wrs)
}

func (d *Device) modifyQP(handle driver.Handle, attr driver.QPAttr, mask driver.AttrMask) error {
	q := handle.(*qpHandle)
	if mask&driver.AttrPath == 0 {
		return d.do(func() error {
			err := q.Modify(&attr, mask, roce.Path{})
			if q.Query().State == driver.StateReset {
				q.setPeer(nil)
			}
			return err
		})
	}
	route, err := d.route(&attr.Path, false)
	if err != nil {
		return err
	}
	if q.Reliable() {
		d.local.Dial(route.To)
	}
	return d.do(func() error {
		p := d.holdPeer(route.To)
		d.preferLocal(p)
		if err := q.Modify(&attr, mask, roce.Path{Route: route, Peer: p.Peer}); err != nil {
			d.releasePeer(p)
			return err
		}
		q.setPeer(p)
		return nil
	})
}

func (q *qp) setPeer(p *peer) {
	q.d.releasePeer(q.peer)
	q.peer = p
}

func (d *Device) queryQP(handle driver.Handle) (driver.QPAttr, error) {
	return get(d, func() (driver.QPAttr, error) { return handle.(*qpHandle).Query(), nil })
}

func (d *Device) queryFailure(handle driver.Handle) (driver.Failure, error) {
	return get(d, func() (driver.Failure, error) {
		q := handle.(*qpHandle)
		f := q.Failure()
		if f.Status == driver.StatusRetryExceeded && d.Addr().Addr().IsLoopback() && !q.peer.addr.Addr().IsLoopback() {
			f.Detail = "this device is on loopback and cannot reach other hosts; open it as rxe:addr=ADDRESS"
		}
		return f, nil
	})
}

// drainQP has nothing to wait for: the move to ERR flushed both queues.
func (d *Device) drainQP(context.Context, driver.Handle) error { return d.Err() }

func (d *Device) destroyQP(handle driver.Handle) error {
	return d.destroy(kindQP, func() error {
		h := handle.(*qpHandle)
		if h.handles = slices.DeleteFunc(h.handles, func(other *qpHandle) bool { return other == h }); len(h.handles) > 0 {
			return nil
		}
		if h.domain != nil {
			delete(h.domain.receivers, h.Num())
		}
		h.Destroy()
		h.setPeer(nil)
		return nil
	})
}
