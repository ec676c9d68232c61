package roce

import (
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// requester is the state of a QP's outgoing requests. Sequence numbers are PSNs
// that do not wrap: acked <= next <= high <= assigned.
type requester struct {
	acked    uint64 // the oldest that is not acknowledged
	next     uint64 // the next to send
	high     uint64 // the first that was never sent
	assigned uint64 // the first that no request has

	// Flow control, as running totals of the cost of packets.
	ackedAt, nextAt, assignedAt uint64
	askedAt                     uint64 // where an ACK was last requested
	window, threshold           int
	charged                     int // to the peer's budget

	fetching int // reads and atomics that are begun and not complete
	asked    int // their packets in flight, which InitiatorDepth bounds

	// Recovery.
	retries, rnrRetries int
	stalled, rnrWaited  time.Duration
	lossyUntil          uint64
	progressed          bool // since the timer was started
	recovering          bool // it went back, and has had no progress since
	probing             bool // only one packet may be in flight
	rnrWait             bool
	alwaysAsk           bool // the peer has left a message without an ACK until it was asked for one

	notifyDrain bool
}

func psnOf(seq uint64) wire.PSN { return wire.PSN(seq).Add(0) }

func (r *requester) start(seq uint64) {
	*r = requester{acked: seq, next: seq, high: seq, assigned: seq, window: initialWindow, threshold: 1 << 30}
}

func (r *requester) flight() int { return int(r.nextAt - r.ackedAt) }

// sendRequests sends as much of the send queue as flow control allows.
func (q *QP) sendRequests() {
	s, r := &q.sq, &q.req
	limit := r.nextAt + burst
	for s.next != s.tail && !r.rnrWait {
		if s.next == s.begun && q.reliable {
			if q.sendShort(); s.next == s.tail {
				break
			}
		}
		w := s.at(s.next)
		if s.next == s.begun && !q.begin(w) {
			break
		}
		if w.status == driver.StatusSuccess && w.first != w.end {
			if !q.reliable && r.nextAt >= limit {
				q.e.schedule(q)
				break
			}
			if q.reliable && !q.mayFly() || !q.sendPacket(w) {
				break
			}
		}
		if w.status != driver.StatusSuccess {
			// Earlier requests complete first; the completer comes back here.
			if s.next == s.head {
				q.failRequest(w.status, "")
			}
			break
		}
		if r.next == w.end {
			s.next++
			if !q.reliable || w.first == w.end {
				r.acked = r.next
				q.retire(driver.StatusSuccess)
				q.checkDrained()
			}
		}
	}
	if q.timerSlot == 0 && q.reliable && r.acked < r.next && q.sending() {
		q.startAckTimer()
	}
}

// begin checks a request and gives it its sequence numbers, or carries it out if
// it is a local one. It reports false if the request has to wait.
func (q *QP) begin(w *sendWQE) bool {
	s, r := &q.sq, &q.req
	isLocal := w.op == driver.OpLocalInv || w.op == driver.OpBindMW
	switch {
	case q.state == driver.StateSQD, isLocal && s.head != s.next:
		return false
	case r.fetching > 0 && (w.flags&driver.FlagFence != 0 || q.peer.local != nil && w.op != driver.OpRead):
		// A local peer lends what is read, so the read takes place only when its
		// response arrives here. Nothing that follows may overtake it.
		return false
	}
	w.first, w.end, w.position = r.assigned, r.assigned, r.assignedAt
	s.begun++
	if isLocal {
		w.status = q.runLocal(w)
		return true
	}
	if w.status = q.checkRequest(w); w.status != driver.StatusSuccess {
		return true
	}
	w.end += uint64(q.packets(w.length))
	w.cost = uint64(min(w.length, 1<<q.mtuShift)) + packetCost
	r.assigned, r.assignedAt = w.end, w.positionOf(w.end)
	if w.fetches() {
		r.fetching++
	}
	return true
}

func (w *sendWQE) positionOf(seq uint64) uint64 { return w.position + (seq-w.first)*w.cost }

func (q *QP) runLocal(w *sendWQE) driver.Status {
	switch {
	case q.service == wire.UD:
		return driver.StatusLocalQPOperation
	case w.op == driver.OpBindMW && !q.bind(&q.sq.binds[q.sq.slot(q.sq.next)]):
		return driver.StatusWindowBind
	case w.op == driver.OpLocalInv && !q.invalidate(q.pd, w.imm, false):
		return driver.StatusWindowBind
	}
	return driver.StatusSuccess
}

// checkRequest finds the faults for which nothing of a request may be sent.
func (q *QP) checkRequest(w *sendWQE) driver.Status {
	var need driver.Access
	switch {
	case w.op > driver.OpSendInv, !q.reliable && !q.transport.Opcodes().Has(w.op):
		return driver.StatusLocalQPOperation
	case q.service == wire.UD && (w.ah == nil || w.ah.PD != q.pd):
		return driver.StatusLocalQPOperation
	case w.length > MaxMessage, q.service == wire.UD && w.length > 1<<q.mtuShift:
		return driver.StatusLocalLength
	case !w.fetches():
		if w.sges <= 1 {
			return driver.StatusSuccess // the first packet checks the one SGE
		}
	case q.attr.InitiatorDepth == 0:
		return driver.StatusLocalQPOperation
	case w.op != driver.OpRead && w.length != 8:
		return driver.StatusLocalLength
	default:
		need = driver.LocalWrite
	}
	if _, ok := q.e.local(q.pd, q.sq.sgl(q.sq.next), 0, w.length, need); !ok {
		return driver.StatusLocalProtection
	}
	return driver.StatusSuccess
}

// sendPacket sends the next packet of w, or sets its status. It reports false if
// the packet has to wait.
func (q *QP) sendPacket(w *sendWQE) bool {
	if w.fetches() {
		return q.sendFetch(w)
	}
	e, s, r := q.e, &q.sq, &q.req
	out, local := q.link()
	offset := uint32(r.next-w.first) << q.mtuShift
	size := min(w.length-offset, 1<<q.mtuShift)
	if local != nil {
		size = min(w.length-offset, link.MaxLentRun)
	}
	pieces := e.pieces[:1]
	var ok bool
	if w.flags&driver.FlagInline != 0 {
		pieces[0] = piece{mem: s.inline[s.slot(s.next)*s.size.Inline:][offset : offset+size]}
	} else if pieces, ok = e.local(q.pd, s.sgl(s.next), offset, size, 0); !ok {
		w.status = driver.StatusLocalProtection
		return true
	}
	lend := size >= link.MinLentRun && len(pieces) == 1 && pieces[0].lendable(local)
	if !lend && size > link.MaxCopiedRun {
		size = link.MaxCopiedRun
		pieces, _ = e.local(q.pd, s.sgl(s.next), offset, size, 0) // a part of what has just passed
	}

	last := offset+size == w.length
	h := q.requestHeader(w, segment(w.op, offset == 0, last))
	h.Addr, h.Length, h.Imm = w.addr, w.length, w.imm
	h.Solicited = last && w.flags&driver.FlagSolicited != 0 && w.op != driver.OpWrite
	route := &q.route
	if q.service == wire.UD {
		route, h.QPN, h.QKey, h.SrcQPN = &w.ah.Route, w.srq, w.rkey, q.num
		if h.QKey>>31 != 0 {
			h.QKey = q.attr.QKey
		}
	}
	packets := q.packets(size)
	q.advance(w, uint64(packets))
	e.countSent(int(packets), int(size))
	if h.AckRequest = q.reliable && (last && !q.streamGoesOn() || q.wantsAck()); h.AckRequest {
		r.askedAt = r.nextAt
	}
	if lend {
		local.Lend(h, q.num, pieces[0].region.Shared, pieces[0].mem)
	} else {
		out.Send(route, h, e.gather(pieces))
	}
	return true
}

func (p *piece) lendable(local link.Local) bool {
	return p.region != nil && p.region.Shared != nil && p.region.far == nil && local.CanLend(p.region.Shared)
}

// wantsAck reports whether a packet in mid-message should ask for an ACK: often
// enough to keep the window moving, and always before the QP has to stop.
func (q *QP) wantsAck() bool {
	r, p := &q.req, q.peer
	return int(r.nextAt-r.askedAt) >= r.window/4 || r.flight() >= r.window || r.probing || p.flight >= p.budget || p.waiting.len() > 0
}

// streamGoesOn reports whether a long request follows the current one at once, so
// that an ACK for a later packet can serve both. Over UDP each ACK costs the sender
// as much as a few packets.
func (q *QP) streamGoesOn() bool {
	s, r := &q.sq, &q.req
	if q.peer.local != nil || s.next+1 == s.tail || q.state != driver.StateRTS || r.fetching > 0 || q.mustAsk() {
		return false
	}
	following := s.at(s.next + 1)
	return following.op <= driver.OpSendImm && following.length > 1<<q.mtuShift
}

// mustAsk reports whether every message has to ask for its ACK, because the QP
// could not recover one that the peer withheld, or has had to.
func (q *QP) mustAsk() bool { return q.req.alwaysAsk || q.attr.Timeout == 0 || q.attr.Retries == 0 }

// sendFetch sends an atomic, or asks for the next piece of a read.
func (q *QP) sendFetch(w *sendWQE) bool {
	r := &q.req
	if r.asked >= int(q.attr.InitiatorDepth) {
		return false
	}
	h := q.requestHeader(w, segment(w.op, true, true))
	packets, offset := q.pieceEnd(w, r.next)-r.next, uint32(r.next-w.first)<<q.mtuShift
	h.Addr, h.Length = w.addr+uint64(offset), min(w.length-offset, uint32(packets)<<q.mtuShift)
	h.Compare, h.Operand, h.AckRequest = w.compare, w.operand, true
	if w.op == driver.OpFetchAdd {
		h.Compare = 0
	}
	r.asked++
	q.advance(w, packets)
	r.askedAt = r.nextAt
	q.e.countSent(1, 0)
	q.peer.link.Send(&q.route, h, nil)
	return true
}

// pieceEnd returns the end of the piece of a read that holds seq. The pieces are
// fixed, because a repeated request must lie within the first one.
func (q *QP) pieceEnd(w *sendWQE, seq uint64) uint64 {
	packets := uint64(min(readPiecePackets, readPiece>>q.mtuShift))
	return min(w.end, w.first+(seq-w.first)&^(packets-1)+packets)
}

func (q *QP) requestHeader(w *sendWQE, op wire.Operation) *wire.Header {
	h := q.e.header(q.service.Opcode(op), q.attr.RemoteQPN, psnOf(q.req.next))
	h.RKey, h.SRQ = w.rkey, w.srq
	return h
}

// advance accounts for packets of w that are being sent.
func (q *QP) advance(w *sendWQE, packets uint64) {
	r := &q.req
	if r.next < r.high {
		q.e.count.retransmits += min(packets, r.high-r.next)
	}
	r.next += packets
	r.high = max(r.high, r.next)
	r.nextAt += packets * w.cost
	if q.reliable {
		r.charged += int(packets * w.cost)
		q.peer.flight += int(packets * w.cost)
	}
}

// segments holds, for each opcode, the operation of a packet in the middle, at
// the start, at the end, and of the only one.
var segments = [driver.OpSendInv + 1][4]wire.Operation{
	driver.OpWrite:       {wire.WriteMiddle, wire.WriteFirst, wire.WriteLast, wire.WriteOnly},
	driver.OpWriteImm:    {wire.WriteMiddle, wire.WriteFirst, wire.WriteLastImm, wire.WriteOnlyImm},
	driver.OpSend:        {wire.SendMiddle, wire.SendFirst, wire.SendLast, wire.SendOnly},
	driver.OpSendImm:     {wire.SendMiddle, wire.SendFirst, wire.SendLastImm, wire.SendOnlyImm},
	driver.OpSendInv:     {wire.SendMiddle, wire.SendFirst, wire.SendLastInv, wire.SendOnlyInv},
	driver.OpRead:        {3: wire.ReadRequest},
	driver.OpCompareSwap: {3: wire.CompareSwap},
	driver.OpFetchAdd:    {3: wire.FetchAdd},
}

func segment(op driver.Opcode, first, last bool) wire.Operation {
	return segments[op][place(first, last)]
}

func place(first, last bool) (i int) {
	if first {
		i = 1
	}
	if last {
		i |= 2
	}
	return i
}
