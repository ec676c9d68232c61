package roce

import (
	"math"
	"slices"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

// reply is an answer that waits for its turn, or for room in the link.
type reply struct {
	queue.Reply
	repeated bool // it answers a duplicate, so the peer may have had it already
}

// hasResources reports whether a new read or atomic can be served. Repeats take no
// resource, since the peer may have had their answers already.
func (q *QP) hasResources() bool {
	free := q.Resources()
	for i := range q.resp.replies {
		if !q.resp.replies[i].repeated {
			free--
		}
	}
	return free > 0
}

func (q *QP) queueReply(at int, answer reply) {
	q.resp.replies = slices.Insert(q.resp.replies, at, answer)
	if len(q.resp.replies) == 1 {
		q.sendReplies(burst)
	}
}

// queueRepeat puts the answer to a duplicate in the place of those that it overlaps.
func (q *QP) queueRepeat(answer queue.Reply) {
	r := &q.resp
	before := func(a, b *queue.Reply) bool { return b.PSN.Since(a.PSN) >= int(q.Packets(a.Length)) }
	r.replies = slices.DeleteFunc(r.replies, func(queued reply) bool {
		return !before(&queued.Reply, &answer) && !before(&answer, &queued.Reply)
	})
	at := 0
	for at < len(r.replies) && before(&r.replies[at].Reply, &answer) {
		at++
	}
	if len(r.replies) < 2*q.Resources() {
		q.queueReply(at, reply{Reply: answer, repeated: true})
	}
}

// receiveDuplicate answers a request that was carried out before.
func (q *QP) receiveDuplicate(p *wire.Packet) {
	traits := p.Opcode.Traits()
	q.e.count.duplicates++
	if p.Invalid {
		return
	}
	if traits&wire.HasPayload != 0 {
		if p.AckRequest || traits&wire.Last != 0 {
			q.oweACK()
		} else {
			q.offerACK()
		}
		return
	}
	request := q.e.requestOf(p)
	switch q.Repeat(request, p.PSN) {
	case queue.Accepted:
		q.queueRepeat(request.Reply)
	case queue.AccessViolation:
		// The network may have kept this copy until long after the read ended and
		// its key was given up, so the QP lives on. A requester that still waits
		// for the read takes the NAK as its end.
		q.acknowledgeWith(wire.NAKRemoteAccess, p.PSN)
	}
}

var readResponses = [4]wire.Operation{wire.ReadResponseMiddle, wire.ReadResponseFirst, wire.ReadResponseLast, wire.ReadResponseOnly}

// finishReplies hands all replies to the link, even to one that is blocked and may lose
// them. It reports false if one of them fails the QP.
func (q *QP) finishReplies() bool {
	if len(q.resp.replies) > 0 {
		q.sendReplies(math.MaxInt)
	}
	return q.Receiving()
}

// sendReplies sends so many bytes, and leaves the rest for the QP's next turn.
func (q *QP) sendReplies(quota int) {
	r := &q.resp
	for len(r.replies) > 0 {
		if quota <= 0 || quota <= burst && q.e.Link.Blocked() {
			q.e.schedule(q)
			return
		}
		if quota <= burst && q.limited() {
			return
		}
		q.spendLimited(q.fullPacketCost())
		answer := &r.replies[0]
		switch v := q.sendResponse(&answer.Reply); {
		case v == queue.AccessViolation && answer.repeated:
			// As in receiveDuplicate, the QP lives on.
			q.acknowledgeWith(wire.NAKRemoteAccess, answer.PSN)
			answer.Length = 0
		case v != queue.Accepted:
			q.refuse(v, answer.PSN)
			return
		}
		quota -= 1 << q.MTUShift
		if answer.Length == 0 {
			r.replies = slices.Delete(r.replies, 0, 1)
		}
	}
	if r.owed {
		q.e.schedule(q)
	}
}

// sendResponse sends the first packet of what is left.
func (q *QP) sendResponse(answer *queue.Reply) queue.Verdict {
	if answer.Atomic {
		h := q.responseHeader(wire.AtomicAcknowledge, answer.PSN)
		h.Operand = answer.Found
		q.e.send(&q.route, h, nil)
		return queue.Accepted
	}
	return q.SendReply(answer, func(source queue.Piece) (int, bool) {
		size := min(len(source.Mem), 1<<q.MTUShift)
		h := q.responseHeader(readResponses[place(!answer.Begun, size == len(source.Mem))], answer.PSN)
		source.Mem = source.Mem[:size]
		payload, ok := source.Bytes()
		return size, ok && q.e.send(&q.route, h, payload)
	})
}
