package verbsbridge

import (
	"cmp"
	"fmt"

	"github.com/verbena/verbena/internal/shmem"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/object"
	"github.com/verbena/verbena/verbs/driver"
)

func (p *proxy) createCQ(hca any, config driver.CQConfig) (driver.CQ, error) {
	ring, fd, err := bridge.NewRing(completionRingSize)
	if err != nil {
		return driver.CQ{}, fmt.Errorf("%w: %w", driver.ErrLimit, err)
	}
	defer shmem.CloseFD(fd)
	made, err := createCQ.Call(p.c, hca, config, fd)
	q := &completionQueue{out: &p.out, ledgers: &p.ledgers, ring: ring, handle: made.Handle, notified: make(chan struct{}, 1)}
	if err == nil {
		err = keep(p, p.cqs, made.Handle, q)
	}
	if err != nil {
		ring.Close()
		return driver.CQ{}, err
	}
	return driver.CQ{Handle: made.Handle, Depth: made.Depth, Poll: q.poll, Arm: q.arm, Wait: q.wait}, nil
}

// keep refuses a handle that is in use: destroying one of two objects that share
// it would unmap the other's ring.
func keep[V any](p *proxy, in map[handle]V, h handle, value V) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, taken := in[h]; taken {
		return p.c.Break(fmt.Errorf("it gave handle %d twice", h))
	}
	in[h] = value
	return nil
}

func forget[V any](p *proxy, in map[handle]V, opaque any) V {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer delete(in, bridge.HandleOf(opaque))
	return in[bridge.HandleOf(opaque)]
}

func (p *proxy) queuesOf(opaque any) []*workQueue {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.queues[bridge.HandleOf(opaque)]
}

func (p *proxy) destroyCQ(cq any) error {
	if err := destroyCQ.Proxy(p.c)(cq); err != nil {
		return err
	}
	if q := forget(p, p.cqs, cq); q != nil {
		q.ring.Close()
	}
	return nil
}

// checkGrant keeps callers from allocating by sizes that are nonsense.
func (p *proxy) checkGrant(depth, sges, inline int) error {
	if uint(depth) > maxDepth || uint(sges) > maxSGE || uint(inline) > maxInline {
		return p.c.Break(fmt.Errorf("it granted a queue of %d requests with %d SGEs and %d bytes inline, and the limits are %d, %d and %d",
			depth, sges, inline, maxDepth, maxSGE, maxInline))
	}
	return nil
}

func (p *proxy) adopt(h handle, queues ...*workQueue) error {
	if err := keep(p, p.queues, h, queues); err != nil {
		return err
	}
	for _, q := range queues {
		q.out, q.handle = &p.out, h
		p.ledgers.renew(q.ledger)
	}
	return nil
}

func (p *proxy) destroyQueues(destructor object.Destructor) func(any) error {
	return func(opaque any) error {
		if err := destructor.Proxy(p.c)(opaque); err != nil {
			return err
		}
		for _, q := range forget(p, p.queues, opaque) {
			p.ledgers.close(q.ledger)
		}
		return nil
	}
}

func (p *proxy) newSRQ(made madeSRQ, err error) (driver.SRQ, error) {
	if err == nil {
		err = p.checkGrant(made.Depth, made.MaxSGE, 0)
	}
	if err != nil {
		return driver.SRQ{}, err
	}
	q := &workQueue{ledger: newLedger(made.Depth, false), maxSGE: made.MaxSGE}
	if err := p.adopt(made.Handle, q); err != nil {
		return driver.SRQ{}, err
	}
	return driver.SRQ{Handle: made.Handle, Depth: made.Depth, MaxSGE: made.MaxSGE, PostRecv: q.postRecv}, nil
}

func (p *proxy) modifySRQ(srq any, attr driver.SRQAttr, mask driver.SRQAttrMask) error {
	depth, err := modifySRQ.Call(p.c, srq, srqChange{attr, mask})
	if err != nil || mask&driver.SRQAttrDepth == 0 {
		return err
	}
	if err := p.checkGrant(depth, 0, 0); err != nil {
		return err
	}
	for _, q := range p.queuesOf(srq) {
		q.ledger.resize(depth)
	}
	return nil
}

// newQP makes a QP through a method of verbs or of xrc, whose client c is.
func (p *proxy) newQP(c *bridge.Client, create object.Method[qpArg, madeQP], parent any, num uint32, config driver.QPConfig) (driver.QP, error) {
	made, err := create.Call(c, parent, qpArg{
		Type: config.Type, Cap: config.Cap, Cookie: config.Cookie, Num: num,
		SendCQ: bridge.HandleOf(config.SendCQ), RecvCQ: bridge.HandleOf(config.RecvCQ), SRQ: bridge.HandleOf(config.SRQ),
	})
	size := made.Cap
	if err == nil {
		err = cmp.Or(p.checkGrant(size.SendDepth, size.SendSGE, size.Inline), p.checkGrant(size.RecvDepth, size.RecvSGE, 0))
	}
	if err != nil {
		return driver.QP{}, err
	}
	send := &workQueue{ledger: newLedger(size.SendDepth, true), maxSGE: size.SendSGE, maxInline: size.Inline, datagram: config.Type == driver.UD}
	recv := &workQueue{ledger: newLedger(size.RecvDepth, false), maxSGE: size.RecvSGE}
	if config.Type == driver.UC || config.Type == driver.UD {
		for _, q := range append([]*workQueue{recv}, p.queuesOf(config.SRQ)...) {
			q.unreliable.Store(true)
		}
	}
	if err := p.adopt(made.Handle, send, recv); err != nil {
		return driver.QP{}, err
	}
	return driver.QP{Handle: made.Handle, Num: made.Num, Cap: size, PostSend: send.postSend, PostRecv: recv.postRecv}, nil
}

func (p *proxy) modifyQP(qp any, attr driver.QPAttr, mask driver.AttrMask) error {
	change := qpChange{attr, mask}
	err := modifyQP.Do(p.c, qp, change)
	if err == nil && change.resets() {
		for _, q := range p.queuesOf(qp) {
			p.ledgers.renew(q.ledger)
		}
	}
	return err
}
