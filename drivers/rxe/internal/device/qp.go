package device

import (
	"context"
	"slices"

	"github.com/verbena/verbena/drivers/rxe/internal/lane"
	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// qp is a queue pair. Only an XRC receive QP can have more than one handle.
type qp struct {
	*lane.QP
	domain  *domain
	handles []*qpHandle // changed under both the device's lock and the lane's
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
	srq, _ := config.SRQ.(*queue.SRQ)
	return create(d, kindQP, func() (driver.QP, error) {
		l, err := d.laneFor(config.RecvCQ, config.SendCQ)
		if err != nil {
			return driver.QP{}, err
		}
		return d.newQP(l, p.owner, config.Cookie, queue.QPConfig{
			Transport: rules, Service: services[config.Type], PD: &p.PD,
			SendCQ: d.partIn(l, config.SendCQ), RecvCQ: d.partIn(l, config.RecvCQ), SRQ: srq, Cap: config.Cap,
		})
	})
}

func (d *Device) newQP(l *lane.Lane, o *owner, cookie uint64, config queue.QPConfig) (made driver.QP, err error) {
	q := new(qp)
	config.Raise = func(event driver.EventType) {
		for _, h := range q.handles {
			h.raise(event)
		}
	}
	q.QP, err = l.NewQP(config)
	if err != nil {
		return driver.QP{}, err
	}
	d.loads[l].qps++
	return q.open(o, cookie), nil
}

func (q *qp) open(o *owner, cookie uint64) driver.QP {
	h := &qpHandle{q, o.raiser(cookie)}
	q.Lane.Do(func() { q.handles = append(q.handles, h) })
	attr, _ := q.Query()
	return driver.QP{Handle: h, Num: q.Num(), Cap: attr.Cap, PostSend: q.PostSend, PostRecv: q.PostRecv}
}

func (d *Device) modifyQP(handle driver.Handle, attr driver.QPAttr, mask driver.AttrMask) error {
	var route wire.Route
	err := d.Err()
	if err == nil && mask&driver.AttrPath != 0 {
		route, err = d.route(&attr.Path, false)
	}
	if err != nil {
		return err
	}
	return handle.(*qpHandle).Modify(&attr, mask, route, lane.Peers{Listener: d.listener, InProcess: d.laneInProcess})
}

func (d *Device) queryQP(handle driver.Handle) (driver.QPAttr, error) {
	attr, _ := handle.(*qpHandle).Query()
	return attr, d.Err()
}

func (d *Device) queryFailure(handle driver.Handle) (driver.Failure, error) {
	attr, f := handle.(*qpHandle).Query()
	if f.Status == driver.StatusRetryExceeded && d.Addr().Addr().IsLoopback() && !attr.Path.GID.Addr().IsLoopback() {
		f.Detail = "this device is on loopback and cannot reach other hosts; open it as rxe:addr=ADDRESS"
	}
	return f, d.Err()
}

// drainQP has nothing to wait for: the move to ERR flushed both queues.
func (d *Device) drainQP(context.Context, driver.Handle) error { return d.Err() }

func (d *Device) destroyQP(handle driver.Handle) error {
	h := handle.(*qpHandle)
	last := false
	err := d.destroy(kindQP, func() error {
		h.Lane.Do(func() { h.handles = slices.DeleteFunc(h.handles, func(other *qpHandle) bool { return other == h }) })
		last = len(h.handles) == 0
		if last {
			d.loads[h.Lane].qps--
		}
		if last && h.domain != nil {
			delete(h.domain.receivers, h.Num())
		}
		return nil
	})
	if last {
		h.Destroy()
	}
	return err
}
