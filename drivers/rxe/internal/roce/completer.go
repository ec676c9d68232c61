package roce

import (
	"encoding/binary"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// receiveResponse is the completer: it matches ACKs, NAKs and the responses to
// reads and atomics with the requests in flight.
func (q *QP) receiveResponse(p *link.Packet) {
	r := &q.req
	ahead := p.PSN.Since(psnOf(r.acked))
	if !q.sending() || ahead < 0 || uint64(ahead) >= r.high-r.acked {
		q.e.count.dropResponse++
		return
	}
	seq, traits := r.acked+uint64(ahead), p.Opcode.Traits()
	isAck := traits&wire.HasAETH == 0 || p.Syndrome.Kind() == wire.KindACK
	fetched := traits&(wire.Read|wire.Atomic) != 0
	if isAck && !fetched {
		seq++
	}
	switch {
	case !q.acknowledge(seq):
		// The responder is past a read or an atomic whose response never came.
		q.sequenceError()
	case !q.sending():
	case !isAck:
		q.receiveNAK(p.Syndrome)
	case fetched:
		q.receiveFetched(p)
	}
	if q.sq.next != q.sq.tail {
		q.e.schedule(q)
	}
}

// acknowledge takes every packet before seq as received, and completes the
// requests that this ends. It stops, and reports false, at one that needs a
// response of its own.
func (q *QP) acknowledge(seq uint64) (reached bool) {
	s, r := &q.sq, &q.req
	acked, at := r.acked, r.ackedAt
	for acked < seq {
		w := s.at(s.head)
		if w.fetches() {
			break
		}
		acked = min(seq, w.end)
		at = w.positionOf(acked)
		if acked == w.end {
			q.retire(driver.StatusSuccess)
		}
	}
	if acked > r.acked {
		q.progress(acked, at)
	}
	return acked == seq
}

// progress moves the start of the window.
func (q *QP) progress(acked, at uint64) {
	r := &q.req
	gained := int(at - r.ackedAt)
	r.acked, r.ackedAt = acked, at
	if r.next < acked { // it had gone back further than it needed to
		r.next, r.nextAt, r.askedAt = acked, at, at
	}
	r.retries, r.rnrRetries, r.rnrWaited = 0, 0, 0
	r.progressed, r.recovering, r.probing = true, false, false
	if r.rnrWait {
		r.rnrWait = false
		q.stopTimer()
	} else if r.stalled > 0 {
		r.stalled = 0
		q.startAckTimer()
	}
	if r.window < r.threshold {
		r.window += gained
	} else {
		r.window += (gained*minWindow + r.window - 1) / r.window
	}
	r.window = min(r.window, q.peer.maxWindow())
	q.charge(r.flight())
	q.checkDrained()
}

// receiveFetched takes the response to the oldest request.
func (q *QP) receiveFetched(p *link.Packet) {
	s, r := &q.sq, &q.req
	w, data := s.at(s.head), p.Payload
	isAtomic := p.Opcode.Traits()&wire.Atomic != 0
	if !w.fetches() || isAtomic == (w.op == driver.OpRead) {
		q.failRequest(driver.StatusBadResponse, "the response is of another kind than the request")
		return
	}
	if isAtomic {
		data = binary.NativeEndian.AppendUint64(q.e.bytes[:0], p.Operand)
	}
	packets := q.packets(uint32(len(data)))
	offset, end := uint32(r.acked-w.first)<<q.mtuShift, r.acked+uint64(packets)
	pieceEnd := q.pieceEnd(w, r.acked)
	switch {
	case end > pieceEnd, packets > 1 && !p.Local, uint32(len(data)) != min(w.length-offset, packets<<q.mtuShift):
		q.failRequest(driver.StatusBadResponse, "the read response has the wrong length")
		return
	case !q.e.scatter(q.pd, s.sgl(s.head), offset, data):
		q.failRequest(driver.StatusLocalProtection, "")
		return
	case p.Recalled():
		q.sequenceError()
		return
	}
	q.e.count.rxPackets += uint64(packets - 1)
	if end == pieceEnd && r.acked < r.next {
		r.asked--
	}
	at := w.positionOf(end)
	if end == w.end {
		r.fetching--
		q.retire(driver.StatusSuccess)
	}
	q.progress(end, at)
}

func (q *QP) receiveNAK(syndrome wire.Syndrome) {
	switch syndrome &^= 0x80; {
	case syndrome.Kind() == wire.KindRNR:
		q.receiverNotReady(syndrome.Value())
	case syndrome == wire.NAKSequence:
		q.e.count.sequenceNAKsReceived++
		q.sequenceError()
	case syndrome == wire.NAKInvalidRequest:
		q.failRequest(driver.StatusRemoteInvalidRequest, "")
	case syndrome == wire.NAKRemoteAccess:
		q.failRequest(driver.StatusRemoteAccess, "")
	case syndrome == wire.NAKRemoteOperation:
		q.failRequest(driver.StatusRemoteOperation, "")
	default:
		q.failRequest(driver.StatusBadResponse, "the NAK has a reserved code")
	}
}
