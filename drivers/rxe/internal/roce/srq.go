package roce

import (
	"fmt"

	"github.com/verbena/verbena/verbs/driver"
)

// Domain is an XRC domain. Only its identity matters.
type Domain struct{ _ byte }

// SRQ is a shared receive queue.
type SRQ struct {
	// Raise is called for an event.
	Raise func(driver.EventType)

	queue recvQueue
	pd    *PD
	limit int

	// An XRC SRQ has a number, a domain and a CQ of its own.
	num       uint32
	domain    *Domain
	cq        *CQ
	destroyed bool
}

// NewSRQ returns a shared receive queue. For XRC it has a domain and a CQ.
func (e *Engine) NewSRQ(pd *PD, depth, maxSGE int, domain *Domain, cq *CQ) (*SRQ, error) {
	if err := checkRange("SRQ depth", depth, 1, MaxSRQDepth); err != nil {
		return nil, err
	}
	if err := checkRange("number of SGEs", maxSGE, 0, MaxSGE); err != nil {
		return nil, err
	}
	s := &SRQ{queue: newRecvQueue(depth, max(maxSGE, 1)), pd: pd, domain: domain, cq: cq}
	if domain != nil {
		s.num = e.srqs.add(e.Random, s)
	}
	return s, nil
}

// DestroySRQ makes an XRC SRQ unreachable, even for a message that has begun.
func (e *Engine) DestroySRQ(s *SRQ) {
	s.destroyed = true
	if s.domain != nil {
		e.srqs.remove(s.num)
	}
}

// Num returns the number of an XRC SRQ.
func (s *SRQ) Num() uint32 { return s.num }

// PostRecv is driver.SRQ.PostRecv.
func (s *SRQ) PostRecv(wrs []driver.RecvWR) (int, error) { return s.queue.post(wrs) }

// Query returns the attributes.
func (s *SRQ) Query() driver.SRQAttr {
	return driver.SRQAttr{Depth: s.queue.depth, MaxSGE: s.queue.maxSGE, Limit: s.limit}
}

// Modify resizes the SRQ or arms its limit.
func (s *SRQ) Modify(attr driver.SRQAttr, mask driver.SRQAttrMask) error {
	if unknown := mask &^ (driver.SRQAttrDepth | driver.SRQAttrLimit); unknown != 0 {
		return fmt.Errorf("%w: an SRQ has no attribute %v", driver.ErrInvalid, unknown)
	}
	if mask&driver.SRQAttrDepth == 0 {
		attr.Depth = s.queue.depth
	}
	if mask&driver.SRQAttrLimit == 0 {
		attr.Limit = s.limit
	}
	if err := checkRange("SRQ depth", attr.Depth, max(s.queue.len(), 1), MaxSRQDepth); err != nil {
		return err
	}
	if attr.Limit < 0 || attr.Limit > attr.Depth {
		return fmt.Errorf("%w: the limit is %d, and the SRQ holds %d", driver.ErrInvalid, attr.Limit, attr.Depth)
	}
	s.limit = attr.Limit
	if attr.Depth != s.queue.depth {
		old := s.queue
		s.queue = newRecvQueue(attr.Depth, old.maxSGE)
		for old.len() > 0 {
			wqe, sgl := old.pop()
			_, _ = s.queue.post([]driver.RecvWR{{ID: wqe.id, SGL: sgl}}) // it fits: see the check above
		}
	}
	return nil
}

// consumed is called after a request was taken.
func (s *SRQ) consumed() {
	if s.queue.len() < s.limit {
		s.limit = 0
		s.Raise(driver.EventSRQLimit)
	}
}
