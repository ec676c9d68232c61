package queue

import (
	"fmt"
	"sync"

	"github.com/verbena/verbena/verbs/driver"
)

// Domain is an XRC domain. Only its identity matters. Its SRQs and receive QPs are
// all in one lane.
type Domain struct{ _ byte }

// SRQConfig describes a shared receive queue. One for XRC has a Domain and a CQ.
type SRQConfig struct {
	PD            *PD
	Depth, MaxSGE int
	Domain        *Domain
	CQ            *CQPart
	// Raise is called for an event.
	Raise func(driver.EventType)
}

// SRQ is a shared receive queue. The QPs that share it may be in any lane.
type SRQ struct {
	pd     *PD
	raise  func(driver.EventType)
	num    uint32
	domain *Domain
	cq     *CQPart

	mu        sync.Mutex // guards what follows; it is taken after a lane's lock
	queue     recvQueue
	limit     int
	destroyed bool
}

// NewSRQ returns a shared receive queue.
func (sh *Shared) NewSRQ(config SRQConfig) (*SRQ, error) {
	if err := checkRange("SRQ depth", config.Depth, 1, MaxSRQDepth); err != nil {
		return nil, err
	}
	if err := checkRange("number of SGEs", config.MaxSGE, 0, MaxSGE); err != nil {
		return nil, err
	}
	s := &SRQ{pd: config.PD, raise: config.Raise, domain: config.Domain, cq: config.CQ, queue: newRecvQueue(config.Depth, max(config.MaxSGE, 1))}
	if s.domain != nil {
		sh.srqs.Add(0, NumberBits, func(number uint32) *SRQ {
			s.num = number
			return s
		})
	}
	return s, nil
}

// DestroySRQ makes an XRC SRQ unreachable, even for a message that has begun. Like
// a region's, its memory is out of use once its lane's lock has been free.
func (sh *Shared) DestroySRQ(s *SRQ) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.destroyed = true
	if s.domain != nil {
		sh.srqs.Remove(s.num)
	}
}

func (s *SRQ) isDestroyed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.destroyed
}

// Num returns the number of an XRC SRQ.
func (s *SRQ) Num() uint32 { return s.num }

// PostRecv is driver.SRQ.PostRecv.
func (s *SRQ) PostRecv(wrs []driver.RecvWR) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queue.post(wrs)
}

// take removes the oldest request, and appends its list to sgl.
func (s *SRQ) take(sgl []driver.SGE) (recvWQE, []driver.SGE, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queue.len() == 0 {
		return recvWQE{}, sgl, false
	}
	wqe, list := s.queue.pop()
	if s.queue.len() < s.limit {
		s.limit = 0
		s.raise(driver.EventSRQLimit)
	}
	return wqe, append(sgl, list...), true
}

// Query returns the attributes.
func (s *SRQ) Query() driver.SRQAttr {
	s.mu.Lock()
	defer s.mu.Unlock()
	return driver.SRQAttr{Depth: s.queue.depth, MaxSGE: s.queue.maxSGE, Limit: s.limit}
}

// Modify resizes the SRQ or arms its limit.
func (s *SRQ) Modify(attr driver.SRQAttr, mask driver.SRQAttrMask) error {
	if unknown := mask &^ (driver.SRQAttrDepth | driver.SRQAttrLimit); unknown != 0 {
		return fmt.Errorf("%w: an SRQ has no attribute %v", driver.ErrInvalid, unknown)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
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
