// Package congestion decides how much may be on its way to a peer, and how fast.
//
// A [Controller] serves reliable traffic, which has ACKs. It is CUBIC (RFC 9438) with a
// pacer, so it takes about the share of a link that a TCP flow would. A [Limiter] serves
// traffic that has no ACKs, and goes by congestion notifications alone. [Reordering] is
// how long a receiver waits for a missing packet before it calls it lost.
//
// The package knows no packets and has no clock: its caller tells it what has happened,
// and when.
//
//	c := congestion.New(budget, false)
//	for flight < c.Window() && c.Pacer.Open() {
//		c.Pacer.Spend(send())
//	}
package congestion

import (
	"math"
	"time"
)

// Bytes is an amount of traffic.
type Bytes int64

// Rate is in Bytes a second.
type Rate float64

// RateOf returns the rate at which so much takes so long.
func RateOf(amount Bytes, d time.Duration) Rate { return Rate(float64(amount) / d.Seconds()) }

// In returns how much passes in d.
func (r Rate) In(d time.Duration) Bytes { return Bytes(float64(r) * d.Seconds()) }

// TimeFor returns how long an amount takes.
func (r Rate) TimeFor(amount Bytes) time.Duration {
	return time.Duration(float64(amount) / float64(r) * float64(time.Second))
}

// The bounds of the window.
const (
	InitialWindow Bytes = 64 << 10
	MaxWindow     Bytes = 48 << 20
	localStep     Bytes = 48 << 10
	minSegments         = 3
)

const (
	// CUBIC's constants (RFC 9438, sections 4.6 and 5.1).
	beta   = 0.7
	cubicC = 0.4
	// Slow start overshoots, so the loss that ends it takes more.
	slowStartBeta = 0.5
	// Slow start slows to a quarter while a queue is building (RFC 9406).
	minQueueSign, maxQueueSign = 4 * time.Millisecond, 16 * time.Millisecond
	// The window does not grow while packets wait this long in queues.
	maxQueueing = 250 * time.Millisecond
	// A path with a shorter round trip holds nothing worth counting.
	shortPath = 200 * time.Microsecond
)

// Controller is the congestion window of the path to one peer.
type Controller struct {
	RTT   RTT
	Pacer Pacer

	budget Bytes
	local  bool

	window    Bytes
	threshold Bytes // where slow start ends
	limit     Bytes // what the path and the peer's buffer hold together
	segment   Bytes
	step      Bytes // what CUBIC adds to the window in this round trip
	remainder Bytes // of the division that spreads a step over the ACKs

	reducedAt time.Duration
	peak      Bytes // the window that CUBIC aims back at; 0 before the first reduction
	peakAfter time.Duration
}

// New returns the controller for a path that is not yet known. The peer can buffer
// budget. A local path has no queue but that buffer, and no TCP to be fair to: it is
// not paced, and its window grows faster.
func New(budget Bytes, local bool) Controller {
	return Controller{budget: budget, local: local, window: min(InitialWindow, budget), threshold: MaxWindow, limit: budget, segment: 1}
}

// Window returns how much may be in flight.
func (c *Controller) Window() Bytes { return c.window }

// Limit returns how far the window can grow at present.
func (c *Controller) Limit() Bytes { return c.limit }

// SetSegment sets what the window grows by in a round trip, at least. To be fair to TCP,
// that is about one of its segments.
func (c *Controller) SetSegment(segment Bytes) { c.segment = segment }

// Acknowledged grows the window for an amount that has arrived, out of flight.
func (c *Controller) Acknowledged(amount, flight Bytes) {
	// A window that is not used proves nothing of a network. A local path needs no proof,
	// and a wide window spares it ACKs.
	if c.window >= c.limit || flight < c.window/2 && !c.local {
		return
	}
	switch queueing := c.RTT.queueing(); {
	case queueing > maxQueueing:
	case c.window >= c.threshold:
		step := max(c.step, c.segment)
		if c.local {
			step = max(step, localStep)
		}
		c.remainder += amount * step
		c.window += c.remainder / c.window
		c.remainder %= c.window
	case queueing > min(max(c.RTT.least/8, minQueueSign), maxQueueSign):
		c.window += amount / 4
	default:
		c.window += amount
	}
	c.window = min(c.window, c.limit)
}

// Measured takes a round trip that has just ended. The caller has one under way whenever
// it can, so this is the place for what is done once in each.
func (c *Controller) Measured(now, rtt time.Duration) {
	c.RTT.add(rtt)
	c.limit = c.budget
	if c.RTT.least > shortPath {
		onTheWire := RateOf(c.window, max(c.RTT.smoothed, c.RTT.least)).In(c.RTT.least)
		c.limit = min(c.budget+onTheWire, MaxWindow)
	}
	c.window = min(c.window, c.limit)
	if c.peak > 0 {
		t := (now + rtt - c.reducedAt - c.peakAfter).Seconds()
		target := float64(c.peak) + cubicC*t*t*t*float64(c.segment)
		c.step = Bytes(min(target-float64(c.window), float64(c.window)/2))
	}
	c.pace()
}

// Congested shrinks the window for a loss or a congestion notification. Those that
// follow within a round trip tell of the same event.
func (c *Controller) Congested(now time.Duration) {
	if c.peak > 0 && now-c.reducedAt <= c.RTT.longer() {
		return
	}
	before := float64(c.window)
	factor := beta
	if c.peak == 0 && c.window < c.limit {
		factor = slowStartBeta
	}
	if c.window < c.peak { // others are taking more, so leave them room (section 4.7)
		c.peak = Bytes(before * (1 + beta) / 2)
	} else {
		c.peak = c.window
	}
	c.window = min(max(Bytes(before*factor), minSegments*c.segment), c.window)
	c.threshold = c.window
	c.step = 0
	c.reducedAt = now
	c.peakAfter = time.Duration(math.Cbrt(float64(c.peak-c.window)/float64(c.segment)/cubicC) * float64(time.Second))
	c.pace()
}

// pace spreads a window over a round trip, with room to grow.
func (c *Controller) pace() {
	rtt := min(c.RTT.smoothed, c.RTT.latest)
	if c.local || rtt < timerGrain {
		c.Pacer.rate = 0
		return
	}
	gain := Rate(1.25)
	if c.window < c.threshold {
		gain = 2
	}
	c.Pacer.rate = gain * RateOf(c.window, rtt)
}
