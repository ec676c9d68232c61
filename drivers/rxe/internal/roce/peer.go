package roce

import (
	"net/netip"
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/congestion"
	"github.com/verbena/verbena/drivers/rxe/internal/timer"
)

// peer is another device. The reliable QPs to it share one congestion window, since
// they share its socket buffer and, as a rule, the narrowest link on the way.
type peer struct {
	congestion.Controller
	addr      netip.AddrPort
	qps       int
	flight    congestion.Bytes
	delivered congestion.Bytes // a running total
	// silent is set while it answers no QP. Each may then have one packet in flight,
	// whatever the window, so that it finds out for itself in its own time.
	silent    bool
	waiting   fifo // QPs that found the window or the pacer closed
	paceTimer timer.Timer

	// One packet at a time is timed.
	timed    *QP
	timedSeq queue.Seq
	timedAt  time.Duration
	untimed  int // chances to let pass before the next

	reordering  congestion.Reordering // of the packets that come from it
	holdsEarly  bool                  // it has kept a packet that came after a lost one
	acksUnasked bool
}

// On a short path, one round trip in shortPathSampling is timed.
const shortPathSampling = 16

func (e *Engine) holdPeer(addr netip.AddrPort) *peer {
	p := e.peers[addr]
	if p == nil {
		p = &peer{addr: addr, Controller: congestion.New(congestion.Bytes(e.Budget), addr.Addr().IsLoopback())}
		p.paceTimer.Fire = func() { e.admitWaiting(p) }
		e.peers[addr] = p
	}
	p.qps++
	return p
}

func (e *Engine) releasePeer(p *peer) {
	p.qps--
	if p.qps == 0 {
		e.Timers.Stop(&p.paceTimer)
		delete(e.peers, p.addr)
	}
}

// window is how much of the peer's window one QP may take. Where nothing is congested,
// that leaves room for the others.
func (q *QP) window() congestion.Bytes {
	return min(q.peer.Window(), q.peer.Limit()-congestion.Bytes(q.e.Budget/3))
}

// segment is the growth in a round trip that holds its own against TCP Reno on a link
// with the QP's MTU. A packet is shorter than TCP's, by half in a jumbo frame, and the QP
// stands still for a round trip after each loss, where TCP has selective ACKs.
func (q *QP) segment() congestion.Bytes {
	if q.MTUShift > 11 {
		return 2 * q.fullPacketCost()
	}
	return (1024 + packetCost) * 9 / 8
}

// charge sets how much of the peer's window the QP holds.
func (q *QP) charge(amount congestion.Bytes) {
	p := q.peer
	freed := amount < q.req.charged
	p.flight += amount - q.req.charged
	q.req.charged = amount
	if freed {
		q.e.admitWaiting(p)
	}
}

// isOpen reports whether the peer's window and pacer allow one more packet.
func (e *Engine) isOpen(p *peer) bool {
	if p.silent {
		return p.flight < congestion.Bytes(e.Budget)
	}
	return p.flight < p.Window() && (p.Pacer.Open() || e.refill(p))
}

func (e *Engine) refill(p *peer) bool {
	if p.paceTimer.Running() {
		return false
	}
	wait := p.Pacer.Refill(e.Timers.Clock())
	if wait > 0 {
		e.Timers.Start(&p.paceTimer, wait)
	}
	return wait == 0
}

// admitWaiting gives the next QP that waits for the window its turn. That QP
// calls this again when it has had it.
func (e *Engine) admitWaiting(p *peer) {
	for p.waiting.len() > 0 && e.isOpen(p) {
		q := p.waiting.pop()
		if q.waitsFor == p {
			q.waitsFor = nil
			q.admittedBy = p
			e.schedule(q)
			return
		}
	}
}

// windowOpen reports whether the QP may send one more packet. If only what it shares
// with others does not allow that, it joins the line.
func (q *QP) windowOpen() bool {
	r, p := &q.req, q.peer
	if flight := r.flight(); flight >= q.window() || (r.cautious || p.silent) && flight > 0 || r.refetching {
		return false
	}
	if r.timedOut() || (p.waiting.len() == 0 || q.admittedBy == p) && q.e.isOpen(p) {
		return true
	}
	if q.waitsFor != p {
		q.waitsFor = p
		p.waiting.push(q)
		q.e.admitWaiting(p)
	}
	return false
}

// startTiming is given a packet that is sent for the first time, and asks for an answer.
func (q *QP) startTiming(seq queue.Seq) {
	p := q.peer
	if p.untimed > 0 {
		p.untimed--
		return
	}
	p.timed = q
	p.timedSeq = seq
	p.timedAt = q.e.Timers.Clock()
}

func (q *QP) finishTiming() {
	p, now := q.peer, q.e.Timers.Clock()
	p.timed = nil
	p.SetSegment(q.segment())
	p.Measured(now, now-p.timedAt)
	if p.RTT.Short() {
		p.untimed = shortPathSampling - 1
	}
}

// cancelTiming is for a QP that sends packets again, after which it cannot tell which
// copy an ACK answers (Karn's rule).
func (q *QP) cancelTiming() {
	if p := q.peer; p.timed == q || p.timed == nil {
		p.timed = nil
		p.untimed = 0
	}
}

// congested shrinks the window.
func (q *QP) congested() {
	q.peer.SetSegment(q.segment())
	q.peer.Congested(q.e.Timers.Clock())
}
