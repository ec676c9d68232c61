package roce

import (
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// requester is the state of a QP's outgoing packets: SQ.Acked <= next <= high.
type requester struct {
	next queue.Seq // the next to send
	high queue.Seq // the first that was never sent

	// Flow control. A position is a running total of the cost of packets.
	ackedAt, nextAt, highAt int64
	askedAt                 int64 // where an ACK was last requested
	window, threshold       int
	charged                 int // to the peer's budget

	asked int // requests for reads and atomics in flight, which InitiatorDepth bounds

	// Recovery.
	retries    int
	rnr        queue.RNRBackoff
	stalled    time.Duration
	lossyUntil queue.Seq
	progressed bool // since the timer was started
	recovering bool // it went back, and has had no progress since
	probing    bool // only one packet may be in flight
	rnrWait    bool
	alwaysAsk  bool // the peer has left a message without an ACK until it was asked for one
}

func newRequester() requester { return requester{window: initialWindow, threshold: 1 << 30} }

func (r *requester) flight() int { return int(r.nextAt - r.ackedAt) }

func (q *QP) packetCost(w *queue.SendWQE) int64 {
	return int64(min(w.Length, 1<<q.MTUShift)) + packetCost
}

func (q *QP) positionOf(w *queue.SendWQE, seq queue.Seq) int64 {
	return w.Position + int64(seq-w.First)*q.packetCost(w)
}

// Send sends as much of the send queue as flow control allows.
func (q *QP) Send() {
	s, r := &q.SQ, &q.req
	if r.high < s.Acked { // the queue has been started, flushed, or on another path
		r.next = s.Acked
		r.high = s.Acked
	}
	limit := r.nextAt + burst
	for !r.rnrWait && q.ownsQueue() {
		w := q.NextRequest()
		if w == nil {
			break
		}
		if q.e.Link.Blocked() || !q.Reliable && r.nextAt >= limit {
			q.e.schedule(q)
			break
		}
		if q.Reliable && !q.windowOpen() || !q.sendPacket(w) {
			break
		}
		if r.next == w.End && w.Status == driver.StatusSuccess {
			s.Next++
			if !q.Reliable {
				q.Acknowledge(w.End)
			}
		}
	}
	if !q.timer.Running() && q.Reliable && s.Acked < r.next && q.Sending() {
		q.startAckTimer()
	}
}

// ownsQueue reports whether the next request is this path's to send.
func (q *QP) ownsQueue() bool {
	if handover := q.Handover; handover != nil && q.SQ.Next == q.SQ.Begun {
		if q.SQ.InFlight() {
			return false
		}
		q.Handover = nil
		q.suspended = true // first, since the other path may call Resume at once
		if !handover() {
			q.suspended = false
		}
	}
	return !q.suspended
}

// sendPacket sends the next packet of w, or sets its status. It reports false if
// the packet has to wait.
func (q *QP) sendPacket(w *queue.SendWQE) bool {
	r := &q.req
	if r.next == w.First {
		w.Position = r.nextAt
	}
	if w.Fetches() {
		return q.sendFetch(w)
	}
	offset := uint32(r.next-w.First) << q.MTUShift
	size := min(w.Length-offset, 1<<q.MTUShift)
	last := offset+size == w.Length
	h := q.requestHeader(w, segments[w.Op][place(offset == 0, last)])
	h.Addr = w.Addr
	h.Length = w.Length
	h.Imm = w.Imm
	h.Solicited = last && w.Flags&driver.FlagSolicited != 0 && w.Op != driver.OpWrite
	h.AckRequest = q.Reliable && (q.windowNeedsAck(q.packetCost(w)) || last && q.messageNeedsAck(w))
	route := &q.route
	if q.Service == wire.UD {
		route = &w.AH.Route
		h.QPN = w.SRQ
		h.SrcQPN = q.Num
		h.QKey = w.RKey
		if h.QKey>>31 != 0 {
			h.QKey = q.Attr.QKey
		}
	}
	if payload, ok := q.packetPayload(w, offset, size); ok && q.e.send(route, h, payload) {
		q.advance(w, 1, h.AckRequest)
	} else {
		w.Status = driver.StatusLocalProtection
	}
	return true
}

// packetPayload returns a payload in one piece, which is valid until the next call.
func (q *QP) packetPayload(w *queue.SendWQE, offset, size uint32) ([]byte, bool) {
	pieces, ok := q.Payload(w, offset, size)
	if len(pieces) == 1 {
		return pieces[0].Bytes(), true
	}
	return q.e.joined[:size], ok && queue.Gather(q.e.joined[:], pieces)
}

// windowNeedsAck reports whether a packet of that cost should ask for an ACK: often
// enough to keep the window moving, and always before the QP has to stop.
func (q *QP) windowNeedsAck(cost int64) bool {
	r, p := &q.req, q.peer
	return int(r.nextAt+cost-r.askedAt) >= r.window/4 || r.flight()+int(cost) >= r.window || r.probing ||
		p.flight+int(cost) >= q.e.Budget || p.waiting.len() > 0
}

// messageNeedsAck reports whether the last packet of w should ask for an ACK. Each
// ACK costs both ends as much as a few packets.
func (q *QP) messageNeedsAck(w *queue.SendWQE) bool {
	s, r := &q.SQ, &q.req
	switch {
	case r.alwaysAsk || q.Attr.Timeout == 0 || q.Attr.Retries == 0:
		return true // the QP could not recover an ACK that the peer withheld, or has had to
	case r.next < r.high || s.Fetching > 0:
		return true
	case w.Flags&driver.FlagSignaled == 0 && w.End-w.First == 1:
		return false // nobody waits for it, and the peer's answer is quicker without one
	case w.Op != driver.OpWrite || s.Next+1 == s.Tail || q.State != driver.StateRTS:
		return true
	}
	// The peer's program does not see a write end, so the ACK of a long request that
	// follows at once can serve both.
	following := s.At(s.Next + 1)
	return following.Op > driver.OpSendImm || following.Length <= 1<<q.MTUShift
}

// sendFetch sends an atomic, or asks for the next piece of a read.
func (q *QP) sendFetch(w *queue.SendWQE) bool {
	r := &q.req
	if r.asked >= int(q.Attr.InitiatorDepth) {
		return false
	}
	packets := q.pieceEnd(w, r.next) - r.next
	offset := uint32(r.next-w.First) << q.MTUShift
	h := q.requestHeader(w, segments[w.Op][place(true, true)])
	h.Addr = w.Addr + uint64(offset)
	h.Length = min(w.Length-offset, uint32(packets)<<q.MTUShift)
	h.Compare = w.Compare
	if w.Op == driver.OpFetchAdd {
		h.Compare = 0
	}
	h.Operand = w.Operand
	h.AckRequest = true
	q.e.send(&q.route, h, nil)
	r.asked++
	q.advance(w, packets, true)
	return true
}

// pieceEnd returns the end of the piece of a read that holds seq. The pieces are
// fixed, because a repeated request must lie within the first one.
func (q *QP) pieceEnd(w *queue.SendWQE, seq queue.Seq) queue.Seq {
	packets := queue.Seq(min(readPiecePackets, readPiece>>q.MTUShift))
	return min(w.End, w.First+(seq-w.First)&^(packets-1)+packets)
}

func (q *QP) requestHeader(w *queue.SendWQE, op wire.Operation) *wire.Header {
	h := q.e.header(q.Service.Opcode(op), q.Attr.RemoteQPN, queue.PSNOf(q.req.next))
	h.RKey = w.RKey
	h.SRQ = w.SRQ
	return h
}

// advance accounts for packets of w that have been sent.
func (q *QP) advance(w *queue.SendWQE, packets queue.Seq, asked bool) {
	r := &q.req
	if r.next < r.high {
		q.e.count.retransmits += uint64(min(packets, r.high-r.next))
	}
	cost := int64(packets) * q.packetCost(w)
	r.next += packets
	r.nextAt += cost
	if r.next > r.high {
		r.high = r.next
		r.highAt = r.nextAt
	}
	if asked {
		r.askedAt = r.nextAt
	}
	if q.Reliable {
		q.charge(r.charged + int(cost))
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

// place returns a packet's index in a row of segments.
func place(first, last bool) (i int) {
	if first {
		i = 1
	}
	if last {
		i |= 2
	}
	return i
}
