//go:build !race

package roce

import (
	"math/rand/v2"
	"time"
)

// path describes a network whose narrowest link has a drop-tail queue. Only the direction
// of the data has that link, and its loss and reordering.
type path struct {
	mbits     float64
	rtt       time.Duration
	queue     int // bytes
	loss      float64
	reordered float64       // the share of packets that are late
	lateBy    time.Duration // at most
	markAbove int           // bytes in the queue, if it marks
}

// frameOverhead is Ethernet, IPv4 and UDP.
const frameOverhead = 14 + 20 + 8

// bottleneck is that link.
type bottleneck struct {
	path
	net     *network
	random  *rand.Rand
	freeAt  time.Duration // when the queue will be empty
	dropped int
	down    bool

	lastArrival [2]time.Duration
}

func (b *bottleneck) timeFor(bytes int) time.Duration {
	return time.Duration(float64(bytes) * 8e3 / b.mbits)
}

// forward takes a frame in the direction of the data.
func (b *bottleneck) forward(d datagram, size int) {
	now := b.net.now
	start := max(b.freeAt, now)
	if b.down || start-now+b.timeFor(size) > b.timeFor(b.queue) {
		b.dropped++
		return
	}
	if b.markAbove > 0 && d.class&3 != 0 && start-now > b.timeFor(b.markAbove) {
		d.class |= 3
	}
	b.freeAt = start + b.timeFor(size)
	if b.random.Float64() < b.loss {
		return
	}
	d.at = b.arrival(0, b.freeAt)
	if b.random.Float64() < b.reordered {
		d.at += time.Duration(b.random.Int64N(int64(b.lateBy)))
	}
	b.net.schedule(d)
}

// back takes a frame in the other direction.
func (b *bottleneck) back(d datagram) {
	if !b.down {
		d.at = b.arrival(1, b.net.now)
		b.net.schedule(d)
	}
}

// arrival adds some jitter that keeps the order. Without it, flows lock into step, and
// the same one always finds the queue full.
func (b *bottleneck) arrival(direction int, left time.Duration) time.Duration {
	jitter := time.Duration(b.random.Int64N(int64(b.timeFor(1500)) + 1))
	b.lastArrival[direction] = max(b.lastArrival[direction], left+b.rtt/2+jitter)
	return b.lastArrival[direction]
}

// reno is a model of a TCP Reno flow that always has data. It is a good one: it has
// selective ACKs, never takes a late segment for a lost one, and never waits for a timeout.
// Since it needs no order, a segment that is sent again is just another segment.
type reno struct {
	link              *bottleneck
	window, threshold float64 // segments
	flight            int
	sent, reducedAt   int
	delivered         int // bytes
}

const (
	tcpPayload = 1448
	tcpFrame   = 1514
)

func startReno(link *bottleneck) *reno {
	r := &reno{link: link, window: 10, threshold: 1 << 30}
	r.send()
	return r
}

func (r *reno) send() {
	for r.flight < int(r.window) {
		r.flight++
		r.sent++
		number, link := r.sent, r.link
		before := len(link.net.flying)
		link.forward(datagram{event: func() {
			r.delivered += tcpPayload
			link.back(datagram{event: func() { r.acknowledged(number) }})
		}}, tcpFrame)
		if len(link.net.flying) == before {
			// The ACKs of the next three segments tell of the loss.
			at := max(link.freeAt, link.net.now) + link.rtt + link.timeFor(3*tcpFrame)
			link.net.schedule(datagram{at: at, event: func() { r.lost(number) }})
		}
	}
}

func (r *reno) acknowledged(number int) {
	r.flight--
	switch {
	case number <= r.reducedAt:
	case r.window < r.threshold:
		r.window++
	default:
		r.window += 1 / r.window
	}
	r.send()
}

func (r *reno) lost(number int) {
	r.flight--
	if number > r.reducedAt {
		r.reducedAt = r.sent
		r.window = max(r.window/2, 2)
		r.threshold = r.window
	}
	r.send()
}
