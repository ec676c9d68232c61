package roce

import (
	"fmt"
	"math/bits"

	"github.com/verbena/verbena/verbs/driver"
)

// CQ is a completion queue.
type CQ struct {
	// Notify is called when an armed CQ gets a completion, and Raise for an event.
	Notify func()
	Raise  func(driver.EventType)

	ring       []driver.WC // its length is a power of two
	head, tail uint32
	depth      uint32
	armed      arming
	overrun    bool
}

type arming uint8

const (
	unarmed arming = iota
	armedSolicited
	armedAll
)

func ceilPow2(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }

// NewCQ returns a CQ that holds depth completions.
func NewCQ(depth int) (*CQ, error) {
	cq := new(CQ)
	return cq, cq.Resize(depth)
}

// Resize changes the depth, and keeps the completions.
func (cq *CQ) Resize(depth int) error {
	if err := checkRange("CQ depth", depth, max(cq.Len(), 1), MaxCQDepth); err != nil {
		return err
	}
	ring := make([]driver.WC, ceilPow2(depth))
	n, _ := cq.Poll(ring) // an overrun stays, and the next Poll tells of it
	cq.ring, cq.head, cq.tail, cq.depth = ring, 0, uint32(n), uint32(depth)
	return nil
}

func checkRange(what string, value, least, most int) error {
	switch {
	case value < least:
		return fmt.Errorf("%w: the %s is %d, and must be at least %d", driver.ErrInvalid, what, value, least)
	case value > most:
		return fmt.Errorf("%w: the %s is %d, and the device allows %d", driver.ErrLimit, what, value, most)
	}
	return nil
}

// Len returns the number of completions that wait.
func (cq *CQ) Len() int { return int(cq.tail - cq.head) }

// Poll is driver.CQ.Poll.
func (cq *CQ) Poll(wcs []driver.WC) (int, error) {
	n := min(len(wcs), cq.Len())
	if n == 0 && cq.overrun {
		return 0, driver.ErrOverrun
	}
	for i := range n {
		wcs[i] = cq.ring[(cq.head+uint32(i))&uint32(len(cq.ring)-1)]
	}
	cq.head += uint32(n)
	return n, nil
}

// Arm is driver.CQ.Arm. Asking for less does not undo an earlier request for more.
func (cq *CQ) Arm(solicitedOnly bool) {
	if solicitedOnly {
		cq.armed = max(cq.armed, armedSolicited)
	} else {
		cq.armed = armedAll
	}
}

// complete adds a completion of q to cq, and returns it for the caller to finish.
func (q *QP) complete(cq *CQ, id uint64, op driver.WCOpcode, status driver.Status, solicited bool) *driver.WC {
	if cq.tail-cq.head == cq.depth || cq.overrun {
		return q.overrun(cq)
	}
	wc := &cq.ring[cq.tail&uint32(len(cq.ring)-1)]
	*wc = driver.WC{ID: id, Status: status, Op: op, QPN: q.num}
	cq.tail++
	if cq.armed == armedAll || cq.armed == armedSolicited && (solicited || status != driver.StatusSuccess) {
		cq.armed = unarmed
		cq.Notify()
	}
	return wc
}

// overrun loses a completion. The QP fails on its next turn, not in the middle
// of what it is doing.
func (q *QP) overrun(cq *CQ) *driver.WC {
	if !cq.overrun {
		cq.overrun = true
		q.e.count.overruns++
		cq.Raise(driver.EventCQError)
	}
	if q.state != driver.StateError {
		q.doomed = true
		q.e.schedule(q)
	}
	return new(driver.WC)
}

// purge removes the completions of one QP.
func (cq *CQ) purge(qpn uint32) {
	mask, kept := uint32(len(cq.ring)-1), cq.head
	for i := cq.head; i != cq.tail; i++ {
		if wc := cq.ring[i&mask]; wc.QPN != qpn {
			cq.ring[kept&mask] = wc
			kept++
		}
	}
	cq.tail = kept
}
