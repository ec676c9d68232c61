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
	destroyCQ.ServeCall(s, st.destroyCQ)

	createSRQ.Serve(s, func(c object.Call, config driver.SRQConfig) (madeSRQ, error) {
		return st.adoptSRQ(t.CreateSRQ(c.Object, config))
	})
	modifySRQ.Serve(s, st.modifySRQ)
	destroySRQ.ServeCall(s, st.destroyQueue(t.DestroySRQ))

	createQP.Serve(s, st.createQP(func(pd any, _ uint32, config driver.QPConfig) (driver.QP, error) { return t.CreateQP(pd, config) }))
	modifyQP.Serve(s, st.modifyQP)
	drainQP.Serve(s, st.drainQP)
	destroyQP.ServeCall(s, st.destroyQueue(t.DestroyQP))
	attachMulticast.Serve(s, func(c object.Call, in groupArg) (none, error) {
		return none{}, t.AttachMulticast(c.Object, in.Group, in.LID)
	})
	detachMulticast.Serve(s, func(c object.Call, in groupArg) (none, error) {
		return none{}, t.DetachMulticast(c.Object, in.Group, in.LID)
	})
}

func (st *stub) createCQ(c object.Call, config driver.CQConfig) (madeCQ, error) {
	if len(c.Files) != 1 {
		return madeCQ{}, errFiles
	}
	ring, err := bridge.OpenRing(c.Files[0])
	if err != nil {
		return madeCQ{}, err
	}
	cq, err := st.table.CreateCQ(c.Object, config)
	if err != nil {
		ring.Close()
		return madeCQ{}, err
	}
	q := &watchedCQ{CQ: cq, handle: st.s.Put(kindCQ, cq.Handle), ring: ring}
	st.admit(q)
	return madeCQ{q.handle, cq.Depth}, nil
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
func (st *stub) adoptSRQ(srq driver.SRQ, err error) (madeSRQ, error) {
	if err != nil {
		return madeSRQ{}, err
	}
	made := madeSRQ{Handle: st.s.Put(kindSRQ, srq.Handle), Depth: min(srq.Depth, maxDepth), MaxSGE: min(srq.MaxSGE, maxSGE)}
	q := &queuePair{QP: driver.QP{Cap: driver.QPCap{RecvDepth: made.Depth, RecvSGE: made.MaxSGE}, PostRecv: srq.PostRecv}, isSRQ: true}
	st.exclusive(func() { st.queues[made.Handle] = q })
	return made, nil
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
func (st *stub) createQP(create func(parent any, num uint32, config driver.QPConfig) (driver.QP, error)) func(object.Call, qpArg) (madeQP, error) {
	return func(c object.Call, in qpArg) (_ madeQP, err error) {
		optional := func(kind string, h handle) (found any) {
			if h != 0 && err == nil {
				found, err = object.Get(st.s, kind, h)
			}
			return found
		}
		config := driver.QPConfig{
			Type: in.Type, Cap: in.Cap, Cookie: in.Cookie,
			SendCQ: optional(kindCQ, in.SendCQ), RecvCQ: optional(kindCQ, in.RecvCQ), SRQ: optional(kindSRQ, in.SRQ),
		}
		if err != nil {
			return madeQP{}, err
		}
		qp, err := create(c.Object, in.Num, config)
		if err != nil {
			return madeQP{}, err
		}
		size := &qp.Cap
		size.SendDepth, size.RecvDepth, size.Inline = min(size.SendDepth, maxDepth), min(size.RecvDepth, maxDepth), min(size.Inline, maxInline)
		size.SendSGE, size.RecvSGE = min(size.SendSGE, maxSGE), min(size.RecvSGE, maxSGE)
		made := madeQP{st.s.Put(kindQP, qp.Handle), qp.Num, qp.Cap}
		st.exclusive(func() {
			st.queues[made.Handle] = &queuePair{
				QP: qp, datagram: in.Type == driver.UD, sharing: in.SRQ != 0 || in.Type == xrc.TypeRecv,
				sendCQ: st.cqs[in.SendCQ], recvCQ: st.cqs[in.RecvCQ],
			}
		})
		return made, nil
	}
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

func (st *stub) drainQP(c object.Call, _ none) (none, error) {
	err := st.table.DrainQP(c.Context, c.Object)
	// The next Poll must find the flushed requests, and so has to ask.
	st.exclusive(func() {
		for _, cq := range st.watched {
			cq.show(flagCurrent, 0)
		}
	})
	return none{}, err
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
