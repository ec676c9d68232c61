package roce

import (
	"github.com/verbena/verbena/drivers/rxe/internal/dma"
	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// sendShort is sendRequests for the usual request of a reliable QP: a new send or
// write of one packet, from one piece of memory. It stops, having changed nothing,
// at any other and at any that fails a check, and leaves that to the long way.
func (q *QP) sendShort() {
	s, r, p := &q.sq, &q.req, q.peer
	if q.state != driver.StateRTS || r.fetching > 0 || r.probing || p.waiting.len() > 0 && q.admittedBy != p {
		return
	}
	// Flow control lets a packet start before position end.
	end := r.nextAt + uint64(max(min(r.window-r.flight(), p.budget-p.flight), 0))
	for s.next != s.tail && r.nextAt < end {
		if s.tail-s.next > 1 && p.local != nil && q.service == wire.RC && q.sendTrain(end) {
			continue
		}
		w := s.at(s.next)
		if w.op > driver.OpSendImm || w.length > 1<<q.mtuShift {
			return
		}
		payload, ok := q.shortPayload(s.slot(s.next))
		if !ok {
			return
		}
		h := q.requestHeader(w, segment(w.op, true, true))
		h.Solicited = w.flags&driver.FlagSolicited != 0 && w.op != driver.OpWrite
		h.Addr, h.Length, h.Imm = w.addr, w.length, w.imm
		w.first, w.end, w.position, w.cost = r.next, r.next+1, r.nextAt, uint64(w.length)+packetCost
		h.AckRequest = q.sentShort(1, w.cost, w.flags, end)
		p.link.Send(&q.route, h, payload)
	}
}

// sendTrain sends the plain sends that come next as one train. It reports false
// if there is none.
func (q *QP) sendTrain(end uint64) bool {
	s, r := &q.sq, &q.req
	train, seq, at, flags := q.e.joined[:0], r.next, r.nextAt, driver.SendFlags(0)
	for next := s.next; next != s.tail && at < end && link.HasRoom(train); next++ {
		slot := s.slot(next)
		w := &s.wqes[slot]
		if w.op != driver.OpSend || w.length > link.MaxCar || w.flags&driver.FlagSolicited != 0 {
			break
		}
		payload, ok := q.shortPayload(slot)
		if !ok {
			break
		}
		var room []byte
		train, room = link.AddCar(train, len(payload))
		dma.Copy(room, payload)
		w.first, w.end, w.position, w.cost = seq, seq+1, at, uint64(w.length)+packetCost
		seq, at, flags = seq+1, at+w.cost, flags|w.flags
	}
	if len(train) == 0 {
		return false
	}
	h := q.e.header(wire.RC.Opcode(wire.SendOnly), q.attr.RemoteQPN, psnOf(r.next))
	h.AckRequest = q.sentShort(int(seq-r.next), at-r.nextAt, flags, end)
	q.peer.local.SendTrain(h, train)
	return true
}

func (q *QP) shortPayload(slot int) (payload []byte, ok bool) {
	s := &q.sq
	if w := &s.wqes[slot]; w.sges == 0 {
		return s.inline[slot*s.size.Inline:][:w.length], true
	}
	return q.onlySGE(slot)
}

func (q *QP) onlySGE(slot int) (payload []byte, ok bool) {
	if s := &q.sq; s.wqes[slot].sges == 1 {
		payload = q.e.plain(q.pd, &s.sges[slot*s.size.SendSGE], 0)
	}
	return payload, payload != nil
}

// sentShort is begin and advance for n short requests. It reports whether the last
// should ask for an ACK. Nobody waits for that of an unsignaled request, and the
// peer's answer is quicker without one.
func (q *QP) sentShort(n int, cost uint64, flags driver.SendFlags, end uint64) (ask bool) {
	s, r := &q.sq, &q.req
	q.e.countSent(n, int(cost)-n*packetCost)
	s.next += uint32(n)
	r.next += uint64(n)
	r.nextAt += cost
	r.charged += int(cost)
	q.peer.flight += int(cost)
	s.begun, r.high, r.assigned, r.assignedAt = s.next, r.next, r.next, r.nextAt
	ask = flags&driver.FlagSignaled != 0 || r.nextAt >= end || q.wantsAck() || q.mustAsk()
	if ask {
		r.askedAt = r.nextAt
	}
	return ask
}
