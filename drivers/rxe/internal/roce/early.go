package roce

import (
	"slices"
	"sync"
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/drivers/rxe/internal/timer"
)

// early holds the requests, or the responses, that have come before their turn, so that a
// packet which is late or lost does not cost all that follow it. The specification lets a
// receiver drop them, so it is always safe to give them up.
//
// It also decides when the packet that they wait for counts as lost.
type early struct {
	q       *QP
	onLoss  func()
	packets []*heldPacket // by PSN
	// timer runs until the missing packet counts as lost, and then until the held ones
	// are given up.
	timer timer.Timer

	state gapState
	since time.Duration // when the first packet behind the gap came

	// The suspect is a packet that came after it was reported lost. If it was only late,
	// the next duplicate is its second copy. If not, that is another packet, since a peer
	// that sends one again always sends a later one with it.
	suspect     wire.PSN
	suspectLate time.Duration // 0 if there is none
	repeats     int           // how often this end has asked for the missing response again
}

type gapState uint8

const (
	noGap       gapState = iota // none is known, or the sender is filling it
	gapOpen                     // the missing packet may still come
	gapReported                 // onLoss has been called
)

type heldPacket struct {
	wire.Packet
	at time.Duration
}

var heldPackets = sync.Pool{New: func() any { return new(heldPacket) }}

func (h *heldPacket) size() int { return cap(h.Payload) + packetCost }

func (q *QP) newEarly(onLoss func()) *early {
	g := &early{q: q, onLoss: onLoss}
	g.timer.Fire = g.expire
	return g
}

// waiting reports whether there is a gap, or a packet behind one. g may be nil.
func (g *early) waiting() bool { return g != nil && (g.state != noGap || len(g.packets) > 0) }

// search returns where a PSN is, or belongs.
func (g *early) search(psn wire.PSN) (int, bool) {
	if n := len(g.packets); n == 0 || psn.Since(g.packets[n-1].PSN) > 0 {
		return n, false
	}
	return slices.BinarySearchFunc(g.packets, psn, func(h *heldPacket, psn wire.PSN) int { return h.PSN.Since(psn) })
}

func (g *early) holds(psn wire.PSN) bool {
	_, found := g.search(psn)
	return found
}

// hold keeps a copy of a packet that lies after expected. It reports false if it may not.
func (g *early) hold(p *wire.Packet, expected wire.PSN) bool {
	e := g.q.e
	at, found := g.search(p.PSN)
	if found {
		g.duplicate(p.PSN)
		return true
	}
	before := expected
	if at > 0 {
		before = g.packets[at-1].PSN
	}
	if p.PSN.Since(before) > maxGap || p.PSN.Since(expected) > maxHeld/packetCost || e.heldBytes+wire.MaxPacketLen+packetCost > maxHeld {
		return false
	}
	h := heldPackets.Get().(*heldPacket)
	h.Header = p.Header
	h.Payload = append(h.Payload[:0], p.Payload...)
	h.at = e.Timers.Clock()
	e.heldBytes += h.size()
	g.packets = slices.Insert(g.packets, at, h)
	return true
}

// missing notes that the packet which is expected has been overtaken.
func (g *early) missing() {
	switch g.state {
	case noGap:
		g.state = gapOpen
		g.since = g.q.e.Timers.Clock()
		if len(g.packets) > 0 {
			g.since = g.packets[0].at
		}
		g.await()
	case gapOpen:
		g.await() // the timer may be late
	}
}

func (g *early) await() {
	timers, reordering := g.q.e.Timers, &g.q.peer.reordering
	now := timers.Clock()
	if left := g.since + reordering.Wait(now) - now; left > 0 {
		timers.Start(&g.timer, left)
		return
	}
	reordering.Lost()
	g.report()
}

// report calls the missing packet lost, unless it has been.
func (g *early) report() {
	if g.state == gapReported {
		return
	}
	if g.state == noGap {
		g.since = g.q.e.Timers.Clock()
	}
	g.state = gapReported
	g.q.e.Timers.Start(&g.timer, holdTime)
	g.onLoss()
}

func (g *early) expire() {
	if g.state == gapOpen {
		g.await()
	} else {
		g.dropFrom(0)
	}
}

// arrived notes that the missing packet has come. It reports whether that was without
// being asked for again. If mayBeRepeat is false, the packet is the sender's first copy.
func (g *early) arrived(psn wire.PSN, mayBeRepeat bool) (unasked bool) {
	now, was := g.q.e.Timers.Clock(), g.state
	g.state = noGap
	switch {
	case was == gapReported && g.suspectLate == 0 && g.repeats <= 1:
		g.suspect = psn
		g.suspectLate = max(now-g.since, 1)
	case was == gapOpen && !mayBeRepeat:
		g.q.peer.reordering.Late(now, now-g.since)
	}
	g.repeats = 0
	g.q.e.Timers.Start(&g.timer, holdTime)
	return was == gapOpen
}

// duplicate learns from a packet that has come twice. g may be nil.
func (g *early) duplicate(psn wire.PSN) {
	if g == nil {
		return
	}
	if g.suspect == psn && g.suspectLate != 0 {
		g.q.peer.reordering.Late(g.q.e.Timers.Clock(), g.suspectLate)
	}
	g.suspectLate = 0
}

// release passes the packet that is expected to take, and reports whether it was held.
func (g *early) release(expected wire.PSN, take func(*QP, *wire.Packet)) bool {
	for len(g.packets) > 0 && g.packets[0].PSN.Since(expected) <= 0 {
		h := g.packets[0]
		g.packets[0] = nil
		g.packets = g.packets[1:]
		due := h.PSN == expected
		if due {
			take(g.q, &h.Packet)
		}
		g.free(h)
		if due {
			return true
		}
	}
	if len(g.packets) == 0 && g.state == noGap {
		g.q.e.Timers.Stop(&g.timer)
	}
	return false
}

func (g *early) free(h *heldPacket) {
	g.q.e.heldBytes -= h.size()
	heldPackets.Put(h)
}

// dropFrom gives up the packets from an index on.
func (g *early) dropFrom(index int) {
	for _, h := range g.packets[index:] {
		g.free(h)
	}
	clear(g.packets[index:])
	g.packets = g.packets[:index]
}

// reset forgets the gap and what is behind it. g may be nil.
func (g *early) reset() {
	if g != nil {
		g.dropFrom(0)
		g.state = noGap
		g.q.e.Timers.Stop(&g.timer)
	}
}
