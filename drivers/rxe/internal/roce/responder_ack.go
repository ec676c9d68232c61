package roce

import "github.com/verbena/verbena/drivers/rxe/internal/roce/wire"

// oweACK notes that the peer wants an ACK. One serves a whole batch of packets.
// If the application answered the last message it will likely answer this one,
// and the ACK waits to travel with the answer: sent before it, it would double
// the time of a round trip.
func (q *QP) oweACK(endsMessage bool) {
	r := &q.resp
	r.owed = true
	switch {
	case q.isDeferred:
	case endsMessage && r.replied:
		r.replied, q.isDeferred = false, true
		q.e.deferred.push(q)
	default:
		q.e.schedule(q)
	}
}

// offerACK notes a message that asked for no ACK. Unless another ACK covers it, it
// gets one within lateACK, so that the peer need not send it again to find out.
func (q *QP) offerACK() {
	q.resp.offered = true
	if !q.isLate {
		q.e.addLate(q)
	}
}

func (e *Engine) addLate(q *QP) {
	if e.late.len() == 0 {
		e.lateAt = e.Clock() + lateACK
	}
	q.isLate = true
	e.late.push(q)
}

// SendLate sends the ACKs that nobody asked for.
func (e *Engine) SendLate() {
	for e.lateAt = Never; e.late.len() > 0; {
		q := e.late.pop()
		q.isLate, q.resp.owed = false, q.resp.owed || q.resp.offered
		q.sendAcknowledgement()
	}
}

// oweNAK tells the peer, once, to send again from the packet that is expected.
func (q *QP) oweNAK(nak wire.Syndrome) {
	r := &q.resp
	r.owed, r.nak, r.silent = true, nak, true
	q.sendAcknowledgement()
}

// sendAcknowledgement sends what is owed. It must not overtake a reply, or the
// peer would take that as lost.
func (q *QP) sendAcknowledgement() {
	r := &q.resp
	if !r.owed || len(r.replies) > 0 {
		return
	}
	if r.owed, r.offered = false, false; r.nak != 0 {
		q.acknowledgeWith(r.nak, r.expected)
		r.nak = 0
	} else {
		q.acknowledgeWith(wire.ACK, r.expected.Add(-1))
	}
}

func (q *QP) acknowledgeWith(syndrome wire.Syndrome, psn wire.PSN) {
	h := q.responseHeader(wire.Acknowledge, psn)
	h.Syndrome = syndrome
	q.e.countSent(1, 0)
	q.peer.link.Send(&q.route, h, nil)
}

func (q *QP) responseHeader(op wire.Operation, psn wire.PSN) *wire.Header {
	h := q.e.header(q.service.Opcode(op), q.attr.RemoteQPN, psn)
	h.Syndrome, h.MSN = wire.ACK, q.resp.msn
	return h
}
