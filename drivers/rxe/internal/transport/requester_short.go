package transport

import (
	"github.com/verbena/verbena/verbs/driver"
)

// sendShort is sendRequests for the usual request of a reliable QP: a new send or
// write of one packet, from one piece of memory. It stops, having changed nothing,
// at any other and at any that fails a check, and leaves that to the long way.
func (q *QP) sendShort() {
	e, s, r, p := q.e, &q.sq, &q.req, q.peer
	if q.state != driver.StateRTS || r.fetching > 0 || r.probing || p.waiting.len() > 0 && q.admittedBy != p {
		return
	}
	room := uint64(max(min(r.window-r.flight(), p.budget-p.flight), 0))
	h, mtu := e.header(0, q.attr.RemoteQPN, 0), uint32(1)<<q.mtuShift
	// The longest that the QP may go on without asking for an ACK.
	unasked := min(room, uint64(max(r.window/4-int(r.nextAt-r.askedAt), 0)))
	if r.alwaysAsk || p.waiting.len() > 0 || q.attr.Timeout == 0 || q.attr.Retries == 0 {
		unasked = 0
	}
	next, seq, spent := s.next, r.next, uint64(0)
	for ; next != s.tail && spent < room; next++ {
		slot := s.slot(next)
		w := &s.wqes[slot]
		if w.op > driver.OpSendImm || w.length > mtu || w.sges > 1 {
			break
		}
		var payload []byte
		if w.sges == 0 {
			payload = s.inline[slot*s.size.Inline:][:w.length]
		} else if payload = e.plain(q.pd, &s.sges[slot*s.size.SendSGE], 0); payload == nil {
			break
		}
		w.first, w.end, w.position, w.cost = seq, seq+1, r.nextAt+spent, uint64(w.length)+packetCost
		h.Opcode, h.PSN = q.service.Opcode(segment(w.op, true, true)), psnOf(seq)
		h.Solicited = w.flags&driver.FlagSolicited != 0 && w.op != driver.OpWrite
		h.Addr, h.RKey, h.Length, h.Imm, h.SRQ = w.addr, w.rkey, w.length, w.imm, w.srq
		seq, spent = seq+1, spent+w.cost
		// Nobody waits for the ACK of an unsignaled request, and the peer's answer
		// is quicker without one.
		if h.AckRequest = w.flags&driver.FlagSignaled != 0 || spent >= unasked; h.AckRequest {
			r.askedAt = r.nextAt + spent
		}
		p.link.Send(&q.route, h, payload)
	}
	if sent := int(seq - r.next); sent > 0 {
		e.countSent(sent, int(spent)-sent*packetCost)
		s.next, s.begun = next, next
		r.next, r.high, r.assigned = seq, seq, seq
		r.nextAt += spent
		r.assignedAt = r.nextAt
		r.charged += int(spent)
		p.flight += int(spent)
	}
}
