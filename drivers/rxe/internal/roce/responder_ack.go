package roce

import "github.com/verbena/verbena/drivers/rxe/internal/roce/wire"

// oweACK notes that the peer wants an ACK. One serves a whole batch of packets. It
// leaves in the same round, and so before the application can see a completion.
func (q *QP) oweACK() {
	q.resp.owed = true
	q.e.schedule(q)
}

// offerACK notes a packet that asked for no ACK. Unless another ACK covers it, it gets
// one within lateACK, so that the peer need not send it again to find out. That holds in
// mid-message too: an adapter has no window, and may ask only after more packets than
// the socket holds.
func (q *QP) offerACK() {
	e := q.e
	q.resp.offered = true
	if q.isLate {
		return
	}
	q.isLate = true
	e.late.push(q)
	if !e.lateTimer.Running() {
		e.Timers.Start(&e.lateTimer, lateACK)
	}
}

// SendLate sends the ACKs that nobody asked for.
func (e *Engine) SendLate() {
	e.Timers.Stop(&e.lateTimer)
	for e.late.len() > 0 {
		q := e.late.pop()
		q.isLate = false
		q.resp.owed = q.resp.owed || q.resp.offered
		q.sendAcknowledgement()
	}
}

// oweNAK tells the peer to send again from the packet that is expected.
func (q *QP) oweNAK(nak wire.Syndrome) {
	r := &q.resp
	r.owed = true
	r.nak = nak
	q.sendAcknowledgement()
}

// sendAcknowledgement sends what is owed. It must not overtake a reply, or the
// peer would take that as lost.
func (q *QP) sendAcknowledgement() {
	r := &q.resp
	if !r.owed || len(r.replies) > 0 {
		return
	}
	if r.nak != 0 {
		q.acknowledgeWith(r.nak, q.Expected)
	} else {
		q.acknowledgeWith(wire.ACK, q.Expected.Add(-1))
	}
	r.owed = false
	r.offered = false
	r.nak = 0
}

func (q *QP) acknowledgeWith(syndrome wire.Syndrome, psn wire.PSN) {
	h := q.responseHeader(wire.Acknowledge, psn)
	h.Syndrome = syndrome
	q.e.send(&q.route, h, nil)
}

func (q *QP) responseHeader(op wire.Operation, psn wire.PSN) *wire.Header {
	h := q.e.header(q.Service.Opcode(op), q.Attr.RemoteQPN, psn)
	h.Syndrome = wire.ACK
	h.MSN = q.MSN
	return h
}
