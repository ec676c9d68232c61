package udp

import (
	"cmp"
	"net/netip"
	"runtime/debug"
	"slices"

	"github.com/verbena/verbena/drivers/rxe/internal/dma"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

const (
	maxSegments     = 64    // in one send, on every kernel that has UDP_SEGMENT
	maxBatchLen     = 65507 // the longest UDP payload
	maxBatches      = 16    // in one system call
	defaultHopLimit = 64
	// Sending as soon as this much is ready keeps it in the cache, and lets the
	// receiver start.
	sendAt = 60 << 10
	// While the socket is full, this much more is kept for ACKs. The rest is lost.
	spare = 16 << 10
	// After a route has refused a batch, so many packets leave singly. Routes change.
	singlesAfterRefusal = 4096
)

// batch is packets for one send: all of one size, but for a shorter last. The peer's
// kernel gives a whole batch to one socket, so all are for one slot.
type batch struct {
	route       wire.Route
	slot        int
	source      *source
	start, end  int
	size, count int
}

// refusal is why a socket took no batch.
type refusal uint8

const (
	noRoom        refusal = iota + 1
	notAsBatch            // its packets may be taken one by one
	undeliverable         // there is no route, say, or the packet is too long for it
)

// Send implements roce.Link.
func (l *Link) Send(route *wire.Route, h *wire.Header, payload []byte) bool {
	if l.closed {
		return true
	}
	length, slot := h.Len(len(payload))+wire.ICRCLen, wire.Slot(h.QPN)
	n := len(l.batches)
	joins := n > 0 && l.batches[n-1].takes(route, slot, length) && l.mayBatch(route)
	if !joins && (n >= maxBatches || len(l.out) >= sendAt) {
		l.Flush()
	}
	start := len(l.out)
	if length > cap(l.out)-start {
		l.sendErrors++
		return true
	}
	var id uint16
	var from *source
	if joins {
		id, from = uint16(l.batches[n-1].count), l.batches[n-1].source
	} else {
		from = l.socket.sourceFor(route, slot)
	}
	packet := l.out[start : start+length]
	l.sending.Set(from.addr, route.To)
	if !l.build(packet, h, payload, id) {
		return false
	}
	if !joins {
		l.batches = append(l.batches, batch{route: *route, slot: slot, source: from, start: start, size: length})
		l.singles = max(l.singles-1, 0)
	}
	l.out = l.out[:start+length]
	b := &l.batches[len(l.batches)-1]
	b.end = len(l.out)
	b.count++
	if l.config.Tap != nil {
		l.tap(b, id, packet)
	}
	return true
}

func (l *Link) mayBatch(route *wire.Route) bool {
	where := l.config.Segment
	return l.singles == 0 && (where == SegmentAll || where == SegmentNear && isNear(route.To.Addr(), l.packet.To.Addr()))
}

// isNear reports whether packets from own to an address are known to stay in this host.
func isNear(to, own netip.Addr) bool { return to.IsLoopback() || to == own }

func (l *Link) tap(b *batch, id uint16, packet []byte) {
	l.config.Tap(&wire.Envelope{
		From: b.source.addr, To: b.route.To, Ident: wire.Ident{ID: id}, FlowLabel: l.socket.label(&b.route),
		TrafficClass: b.route.TrafficClass, HopLimit: cmp.Or(b.route.HopLimit, defaultHopLimit),
	}, packet, true)
}

// build reports false if reading the payload faults.
func (l *Link) build(packet []byte, h *wire.Header, payload []byte, id uint16) (ok bool) {
	defer dma.Recover(debug.SetPanicOnFault(true))
	l.sending.Build(packet, h, payload, id)
	return true
}

func (b *batch) takes(route *wire.Route, slot, length int) bool {
	total := b.end - b.start
	return length <= b.size && total == b.count*b.size && b.count < maxSegments && total+length <= maxBatchLen &&
		b.slot == slot && b.route == *route
}

// Blocked implements roce.Link.
func (l *Link) Blocked() bool { return l.blocked }

// Backlog implements roce.Link.
func (l *Link) Backlog(to netip.AddrPort) (queued, size int) {
	if l.closed || !isNear(to.Addr(), l.packet.To.Addr()) {
		return 0, 0
	}
	l.Flush() // what was added counts too
	return l.socket.backlog(to)
}

// Flush sends what was added. It never waits: what a socket has no room for stays
// for the next call.
func (l *Link) Flush() {
	if len(l.batches) > 0 {
		l.flush()
	}
}

func (l *Link) flush() {
	for rest := l.batches; len(rest) > 0 && !l.closed; {
		run := 1
		for run < min(len(rest), maxBatches) && rest[run].source == rest[0].source {
			run++
		}
		n, why := l.socket.send(l.out, rest[:run])
		switch why {
		case noRoom:
			l.keep(len(rest))
			return
		case notAsBatch:
			l.sendSingly(rest[:1])
		case undeliverable:
			l.sendErrors += uint64(rest[0].count)
		}
		rest = rest[max(n, 1):]
	}
	l.out = l.out[:0]
	l.batches = l.batches[:0]
	l.blocked = false
}

// keep drops all batches but the last n.
func (l *Link) keep(n int) {
	l.batches = slices.Delete(l.batches, 0, len(l.batches)-n)
	sent := l.batches[0].start
	l.out = l.out[:copy(l.out, l.out[sent:])]
	for i := range l.batches {
		l.batches[i].start -= sent
		l.batches[i].end -= sent
	}
	l.blocked = true
}

// sendSingly is for a batch that the kernel refused. If it takes the first packet alone,
// the route cannot segment. That it takes a shorter last one shows nothing.
func (l *Link) sendSingly(refused []batch) {
	b := &refused[0]
	first, end := b.start, b.end
	l.sending.Set(b.source.addr, b.route.To)
	for b.count = 1; b.start < end; b.start = b.end {
		b.end = min(b.start+b.size, end)
		l.sending.Seal(l.out[b.start:b.end], 0)
		n, _ := l.socket.send(l.out, refused)
		if n == 0 {
			l.sendErrors++
		} else if b.start == first {
			l.singles = singlesAfterRefusal
		}
	}
}
