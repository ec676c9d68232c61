package roce

import (
	"encoding/binary"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// receiveResponse is the completer: it matches ACKs, NAKs and the responses to
// reads and atomics with the requests in flight.
func (q *QP) receiveResponse(p *wire.Packet) {
	s := &q.SQ
	before := s.Acked
	ahead := p.PSN.Since(queue.PSNOf(before))
	seq := before + queue.Seq(ahead)
	if !q.Sending() || ahead < 0 || seq >= q.req.high {
		q.e.count.dropResponse++
		return
	}
	traits := p.Opcode.Traits()
	isAck := traits&wire.HasAETH == 0 || p.Syndrome.Kind() == wire.KindACK
	fetched := traits&(wire.Read|wire.Atomic) != 0
	if isAck && !fetched {
		seq++
	}
	reached := q.Acknowledge(seq)
	if s.Acked > before {
		q.progress()
	}
	switch {
	case !reached:
		// The responder is past a read or an atomic whose response never came.
		q.sequenceError()
	case !isAck:
		q.receiveNAK(p.Syndrome &^ 0x80)
	case fetched:
		q.receiveFetched(p)
	}
	if s.Next != s.Tail {
		q.e.schedule(q)
	}
}

// progress moves the start of the window to SQ.Acked.
func (q *QP) progress() {
	s, r := &q.SQ, &q.req
	at := r.highAt
	if s.Acked < r.high {
		at = q.positionOf(s.At(s.Head), s.Acked)
	}
	gained := int(at - r.ackedAt)
	r.ackedAt = at
	if r.next < s.Acked { // it had gone back further than it needed to
		r.next = s.Acked
		r.nextAt = at
		r.askedAt = at
	}
	r.retries = 0
	r.rnr = queue.RNRBackoff{}
	r.progressed = true
	r.recovering = false
	r.probing = false
	if r.rnrWait {
		r.rnrWait = false
		q.e.Timers.Stop(&q.timer)
	} else if r.stalled > 0 {
		r.stalled = 0
		q.startAckTimer()
	}
	if r.window < r.threshold {
		r.window += gained
	} else {
		r.window += (gained*minWindow + r.window - 1) / r.window
	}
	r.window = min(r.window, q.e.maxWindow())
	q.charge(r.flight())
}

// receiveFetched takes the response to the oldest request.
func (q *QP) receiveFetched(p *wire.Packet) {
	s, r := &q.SQ, &q.req
	data := p.Payload
	isAtomic := p.Opcode.Traits()&wire.Atomic != 0
	if isAtomic {
		data = binary.NativeEndian.AppendUint64(q.e.bytes[:0], p.Operand)
	}
	if len(data) > 1<<q.MTUShift {
		q.FailRequest(driver.StatusBadResponse, r.retries, "the read response has the wrong length")
		return
	}
	pieceEnd := q.pieceEnd(s.At(s.Head), s.Acked)
	if !q.PlaceResponse(data, isAtomic, nil) {
		return
	}
	if s.Acked == pieceEnd && s.Acked <= r.next {
		r.asked--
	}
	q.progress()
}

func (q *QP) receiveNAK(syndrome wire.Syndrome) {
	switch {
	case syndrome.Kind() == wire.KindRNR:
		q.receiverNotReady(syndrome.Value())
	case syndrome == wire.NAKSequence:
		q.e.count.sequenceNAKsReceived++
		q.sequenceError()
	default:
		q.Refused(syndrome, q.req.retries)
	}
}
