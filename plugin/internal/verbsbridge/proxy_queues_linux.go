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
	cq, err := createCQ.Call(p.c, hca, config, fd)
	q := &completionQueue{out: &p.out, ledgers: &p.ledgers, ring: ring, handle: bridge.HandleOf(cq.Handle), notified: make(chan struct{}, 1)}
	q.timestamps = config.Timestamps
	if err == nil {
		err = keep(p, p.cqs, q.handle, q)
	}
	if err != nil {
		ring.Close()
		return driver.CQ{}, err
	}
	cq.Poll = q.poll
	cq.Arm = q.arm
	cq.Wait = q.wait
	return cq, nil
}

// keep refuses a handle that is in use: destroying one of two objects that share
// it would unmap the other's ring.
func keep[V any](p *proxy, in map[handle]V, h handle, value V) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, taken := in[h]; taken || h == 0 {
		return p.c.Break(fmt.Errorf("it gave handle %d, which is not free", h))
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
	if err := p.derived.DestroyCQ(cq); err != nil {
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

func (p *proxy) adopt(opaque any, queues ...*workQueue) error {
	h := bridge.HandleOf(opaque)
	if err := keep(p, p.queues, h, queues); err != nil {
		return err
	}
	for _, q := range queues {
		q.out, q.handle = &p.out, h
		p.ledgers.renew(q.ledger)
	}
	return nil
}

func (p *proxy) destroyQueues(destroy func(any) error) func(any) error {
	return func(opaque any) error {
		if err := destroy(opaque); err != nil {
			return err
		}
		for _, q := range forget(p, p.queues, opaque) {
			p.ledgers.close(q.ledger)
		}
		return nil
	}
}

func (p *proxy) newSRQ(made driver.SRQ, err error) (driver.SRQ, error) {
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
	made.PostRecv = q.postRecv
	return made, nil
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
func (p *proxy) newQP(c *bridge.Client, create object.Method[qpArg, driver.QP], parent any, num uint32, config driver.QPConfig) (driver.QP, error) {
	made, err := create.Call(c, parent, qpArg{config, num})
	size := made.Cap
	if err == nil {
		err = cmp.Or(p.checkGrant(size.SendDepth, size.SendSGE, size.Inline), p.checkGrant(size.RecvDepth, size.RecvSGE, 0))
	}
	if err != nil {
		return driver.QP{}, err
	}
	send := &workQueue{ledger: newLedger(size.SendDepth, true), maxSGE: size.SendSGE, maxInline: size.Inline, datagram: config.Type == driver.UD}
	recv := &workQueue{ledger: newLedger(size.RecvDepth, false), maxSGE: size.RecvSGE}
	if config.Type == driver.UC || config.Type == driver.UD || p.iwarp.Load() {
		for _, q := range append([]*workQueue{recv}, p.queuesOf(config.SRQ)...) {
			q.unreliable.Store(true)
		}
	}
	if err := p.adopt(made.Handle, send, recv); err != nil {
		return driver.QP{}, err
	}
	made.PostSend = send.postSend
	made.PostRecv = recv.postRecv
	return made, nil
}

func (p *proxy) modifyQP(qp any, attr driver.QPAttr, mask driver.AttrMask) error {
	change := qpChange{attr, mask}
	err := p.derived.ModifyQP(qp, attr, mask)
	if err == nil && change.resets() {
		for _, q := range p.queuesOf(qp) {
			p.ledgers.renew(q.ledger)
		}
	}
	return err
}
