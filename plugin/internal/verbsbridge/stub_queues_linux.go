package verbsbridge

import (
	"context"
	"fmt"
	"slices"

	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/object"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

func (st *stub) serveQueues() {
	s, t := st.s, st.table
	createCQ.Serve(s, st.createCQ)
	resizeCQ.Serve(s, st.resizeCQ)
	object.ServeDestructor(s, kindCQ, "DestroyCQ", st.destroyCQ)

	createSRQ.Serve(s, func(c object.Call, config driver.SRQConfig) (driver.SRQ, error) {
		return st.adoptSRQ(t.CreateSRQ(c.Object, config))
	})
	modifySRQ.Serve(s, st.modifySRQ)
	object.ServeDestructor(s, kindSRQ, "DestroySRQ", st.destroyQueue(t.DestroySRQ))

	createQP.Serve(s, st.createQP(func(pd any, _ uint32, config driver.QPConfig) (driver.QP, error) { return t.CreateQP(pd, config) }))
	modifyQP.Serve(s, st.modifyQP)
	object.ServeDestructor(s, kindQP, "DestroyQP", st.destroyQueue(t.DestroyQP))
}

func (st *stub) createCQ(c object.Call, config driver.CQConfig) (driver.CQ, error) {
	if len(c.Files) != 1 {
		return driver.CQ{}, errFiles
	}
	ring, err := bridge.OpenRing(c.Files[0])
	if err != nil {
		return driver.CQ{}, err
	}
	cq, err := st.table.CreateCQ(c.Object, config)
	if err != nil {
		ring.Close()
		return driver.CQ{}, err
	}
	q := &watchedCQ{CQ: cq, handle: st.s.Put(kindCQ, cq.Handle), ring: ring, timestamps: config.Timestamps}
	st.admit(q)
	cq.Handle = q.handle
	return cq, nil
}

func (st *stub) admit(q *watchedCQ) {
	st.exclusive(func() {
		q.life, q.cancel = context.WithCancel(context.Background())
		st.cqs[q.handle] = q
	})
}

func (st *stub) resizeCQ(c object.Call, depth int) (granted int, err error) {
	st.exclusive(func() {
		if q := st.cqs[c.Handle]; q != nil && q.count() > max(depth, 0) {
			err = fmt.Errorf("%w: the depth is %d, and the CQ holds %d completions or more", driver.ErrInvalid, depth, q.count())
			return
		}
		granted, err = st.table.ResizeCQ(c.Object, depth)
	})
	return granted, err
}

func (st *stub) destroyCQ(c object.Call) error {
	var q *watchedCQ
	st.exclusive(func() {
		if q = st.cqs[c.Handle]; q != nil {
			q.cancel()
			q.watched, st.watched = false, slices.DeleteFunc(st.watched, func(other *watchedCQ) bool { return other == q })
			q.show(flagCurrent, 0)
			delete(st.cqs, c.Handle)
		}
	})
	if q == nil {
		return fmt.Errorf("%w: the CQ is being destroyed", driver.ErrInvalid)
	}
	q.waiter.Wait()
	if err := st.table.DestroyCQ(c.Object); err != nil {
		st.admit(q)
		return err
	}
	q.ring.Close()
	return nil
}

// adoptSRQ, like createQP, cuts a grant down to what the rings carry.
func (st *stub) adoptSRQ(srq driver.SRQ, err error) (driver.SRQ, error) {
	if err != nil {
		return driver.SRQ{}, err
	}
	h := st.s.Put(kindSRQ, srq.Handle)
	srq.Handle = h
	srq.Depth = min(srq.Depth, maxDepth)
	srq.MaxSGE = min(srq.MaxSGE, maxSGE)
	q := &queuePair{QP: driver.QP{Cap: driver.QPCap{RecvDepth: srq.Depth, RecvSGE: srq.MaxSGE}, PostRecv: srq.PostRecv}, isSRQ: true}
	st.exclusive(func() { st.queues[h] = q })
	return srq, nil
}

func (st *stub) modifySRQ(c object.Call, in srqChange) (depth int, err error) {
	st.exclusive(func() { err = st.table.ModifySRQ(c.Object, in.Attr, in.Mask) })
	if err != nil || in.Mask&driver.SRQAttrDepth == 0 {
		return 0, err
	}
	attr, err := st.table.QuerySRQ(c.Object)
	return min(attr.Depth, maxDepth), err
}

// createQP returns the method that makes a QP with create.
func (st *stub) createQP(create func(parent any, num uint32, config driver.QPConfig) (driver.QP, error)) func(object.Call, qpArg) (driver.QP, error) {
	return func(c object.Call, in qpArg) (_ driver.QP, err error) {
		optional := func(kind string, h any) (found any) {
			if h != nil && err == nil {
				found, err = object.Get(st.s, kind, h)
			}
			return found
		}
		config := in.QPConfig
		config.SendCQ = optional(kindCQ, in.SendCQ)
		config.RecvCQ = optional(kindCQ, in.RecvCQ)
		config.SRQ = optional(kindSRQ, in.SRQ)
		if err != nil {
			return driver.QP{}, err
		}
		qp, err := create(c.Object, in.Num, config)
		if err != nil {
			return driver.QP{}, err
		}
		limitGrant(&qp.Cap)
		h := st.s.Put(kindQP, qp.Handle)
		st.exclusive(func() {
			st.queues[h] = &queuePair{
				QP: qp, datagram: in.Type == driver.UD, sharing: in.SRQ != nil || in.Type == xrc.TypeRecv,
				sendCQ: st.cqs[bridge.HandleOf(in.SendCQ)], recvCQ: st.cqs[bridge.HandleOf(in.RecvCQ)],
			}
		})
		qp.Handle = h
		return qp, nil
	}
}

func limitGrant(size *driver.QPCap) {
	size.SendDepth = min(size.SendDepth, maxDepth)
	size.RecvDepth = min(size.RecvDepth, maxDepth)
	size.SendSGE = min(size.SendSGE, maxSGE)
	size.RecvSGE = min(size.RecvSGE, maxSGE)
	size.Inline = min(size.Inline, maxInline)
}

// modifyQP holds up the other queues only for a move to RESET, which may not
// overlap with polling. The host posts nothing to this QP during the call.
func (st *stub) modifyQP(c object.Call, in qpChange) (_ none, err error) {
	if !in.resets() {
		return none{}, st.table.ModifyQP(c.Object, in.Attr, in.Mask)
	}
	st.exclusive(func() {
		st.rescue(st.queues[c.Handle])
		err = st.table.ModifyQP(c.Object, in.Attr, in.Mask)
	})
	return none{}, err
}

// rescue keeps the driver from discarding the completions of receives that a QP
// has taken from an SRQ. The host frees their slots by them.
func (st *stub) rescue(q *queuePair) {
	switch {
	case q == nil || !q.sharing:
	case q.recvCQ != nil:
		st.collect(q.recvCQ)
	default:
		for _, cq := range st.cqs {
			if cq.xrc {
				st.collect(cq)
			}
		}
	}
}

func (st *stub) drainQP(ctx context.Context, qp any) error {
	err := st.table.DrainQP(ctx, qp)
	// The next Poll must find the flushed requests, and so has to ask.
	st.exclusive(func() {
		for _, cq := range st.watched {
			cq.show(flagCurrent, 0)
		}
	})
	return err
}

func (st *stub) destroyQueue(destroy func(any) error) func(object.Call) error {
	return func(c object.Call) (err error) {
		st.exclusive(func() {
			st.rescue(st.queues[c.Handle])
			if err = destroy(c.Object); err == nil {
				delete(st.queues, c.Handle)
			}
		})
		return err
	}
}
