package queue

import (
	"sync/atomic"
	"time"

	"github.com/verbena/verbena/verbs/driver"
)

// CQ is a completion queue. Its completions lie in one [CQPart] for each lane that
// has a QP of it, which nearly always is one lane.
type CQ struct {
	// Notify is called when an armed CQ gets a completion, and Raise for an event.
	// Both are called under a lane's lock.
	Notify func()
	Raise  func(driver.EventType)
	// Timestamps says that completions get their Time.
	Timestamps bool

	// arming has the armed bits, and above them the number of notifications given.
	// One word holds both, so that of several lanes only one answers an arming.
	arming  atomic.Uint32
	overrun atomic.Bool
	held    atomic.Int32 // by the parts that are split
}

// The parts of CQ.arming.
const (
	armedSolicited = 1 << iota
	armedAll
	oneNotification

	armedBits = armedSolicited | armedAll
)

// CheckCQDepth returns an error unless a CQ that holds so many completions can have
// that depth.
func CheckCQDepth(depth, held int) error {
	return checkRange("CQ depth", depth, max(held, 1), MaxCQDepth)
}

// Arm asks for a notification of the next completion. Asking for less does not undo an
// earlier request for more. The caller then calls NotifyOfHeld on each part.
func (cq *CQ) Arm(solicitedOnly bool) {
	if solicitedOnly {
		cq.arming.Or(armedSolicited)
	} else {
		cq.arming.Or(armedAll)
	}
}

// Armed reports whether a notification has been asked for and not yet given.
func (cq *CQ) Armed() bool { return cq.arming.Load()&armedBits != 0 }

// answer gives the notification, if the CQ is armed for a completion with that mark,
// and reports whether it did.
func (cq *CQ) answer(mark uint32) bool {
	for {
		arming := cq.arming.Load()
		if arming&mark&armedBits == 0 {
			return false
		}
		if cq.arming.CompareAndSwap(arming, arming&^armedBits+oneNotification) {
			cq.Notify()
			return true
		}
	}
}

// Overrun reports whether the CQ has lost a completion.
func (cq *CQ) Overrun() bool { return cq.overrun.Load() }

// CQPart holds the completions that the QPs of one lane add to a CQ.
type CQPart struct {
	cq         *CQ
	ring       []completion // its length is a power of two
	head, tail uint32
	depth      uint32
	split      bool // the CQ has other parts, and cq.held counts for all
}

type completion struct {
	driver.WC
	// Polling the completion of a send frees the slots of its queue before upTo.
	sends *SendQueue
	upTo  uint32
	// mark is laid out as CQ.arming: the armings that the completion answers, and the
	// number of notifications that came before it.
	mark uint32
}

// NewPart returns an empty part. The depth is that of the whole CQ.
func (cq *CQ) NewPart(depth int) *CQPart {
	p := &CQPart{cq: cq}
	p.Resize(depth)
	return p
}

// Split makes the part share the depth with the CQ's other parts.
func (p *CQPart) Split() {
	if !p.split {
		p.split = true
		p.cq.held.Add(int32(p.Len()))
	}
}

// Resize changes the depth, which is at least Len, and keeps the completions.
func (p *CQPart) Resize(depth int) {
	ring := make([]completion, ceilPow2(depth))
	for i := p.head; i != p.tail; i++ {
		ring[int(i)&(len(ring)-1)] = *p.at(i)
	}
	p.ring = ring
	p.depth = uint32(depth)
}

func (p *CQPart) at(i uint32) *completion { return &p.ring[int(i)&(len(p.ring)-1)] }

// Len returns the number of completions that wait.
func (p *CQPart) Len() int { return int(p.tail - p.head) }

// Poll moves the oldest completions into wcs, and returns how many.
func (p *CQPart) Poll(wcs []driver.WC) int {
	n := min(len(wcs), p.Len())
	for i := range wcs[:n] {
		c := p.at(p.head + uint32(i))
		wcs[i] = c.WC
		if c.sends != nil {
			c.sends.freed = c.upTo
			c.sends = nil
		}
	}
	p.head += uint32(n)
	if p.split {
		p.cq.held.Add(int32(-n))
	}
	return n
}

// NotifyOfHeld answers an arming with a completion that the part holds, if that came
// after the last notification. A program that arms and sleeps without polling again
// would otherwise miss it. Older ones do not count, since programs also arm after a
// notification and only then poll for its completion.
func (p *CQPart) NotifyOfHeld() {
	given := p.cq.arming.Load() &^ armedBits
	for i := p.tail; i != p.head; i-- {
		mark := p.at(i - 1).mark
		if mark&^armedBits != given || p.cq.answer(mark) {
			return
		}
	}
}

// complete adds a completion of q to a CQ, and returns it for the caller to finish.
func (q *QP) complete(p *CQPart, id uint64, op driver.WCOpcode, status driver.Status, solicited bool) *completion {
	cq := p.cq
	if p.tail-p.head >= p.depth || cq.overrun.Load() || p.split && uint32(cq.held.Add(1)) > p.depth {
		return q.loseCompletion(cq)
	}
	c := p.at(p.tail)
	c.WC = driver.WC{}
	c.ID = id
	c.Status = status
	c.Op = op
	c.QPN = q.Num
	p.tail++
	if cq.Timestamps {
		c.Time = time.Now().UnixNano()
	}
	arming := cq.arming.Load()
	c.mark = arming&^armedBits | armedAll
	if solicited || status != driver.StatusSuccess {
		c.mark |= armedSolicited
	}
	if arming&armedBits != 0 && cq.answer(c.mark) {
		q.Group.Notified = true
	}
	return c
}

// loseCompletion is for a CQ that is full. The QP fails in FailOverrun, not in the
// middle of what it is doing.
func (q *QP) loseCompletion(cq *CQ) *completion {
	g := q.Group
	if !cq.overrun.Swap(true) {
		g.Count.overruns++
		cq.Raise(driver.EventCQError)
	}
	if q.State != driver.StateError && !q.overran {
		q.overran = true
		g.overrun = append(g.overrun, q)
	}
	return new(completion)
}

// HasOverrun reports whether FailOverrun has work.
func (g *Group) HasOverrun() bool { return len(g.overrun) > 0 }

// FailOverrun fails the QPs that have lost a completion.
func (g *Group) FailOverrun() {
	for len(g.overrun) > 0 {
		q := g.overrun[0]
		g.overrun = g.overrun[1:]
		if q.overran {
			q.fail(driver.Failure{Status: driver.StatusFatal, Detail: "its CQ was overrun"})
			q.Raise(driver.EventQPFatal)
		}
	}
}

// purge removes the completions of one QP.
func (p *CQPart) purge(qpn uint32) {
	kept := p.head
	for i := p.head; i != p.tail; i++ {
		c := *p.at(i)
		*p.at(i) = completion{}
		if c.QPN != qpn {
			*p.at(kept) = c
			kept++
		}
	}
	if p.split {
		p.cq.held.Add(int32(kept - p.tail))
	}
	p.tail = kept
}
