package roce

import (
	"encoding/binary"
	"slices"

	"github.com/verbena/verbena/drivers/rxe/internal/dma"
	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// reply is what is left to send in answer to a read or an atomic.
type reply struct {
	psn          wire.PSN
	atomic       bool
	begun        bool
	rkey, length uint32
	addr         uint64 // or what the atomic found
	pd           *PD
}

// provide sets how many reads and atomics the responder serves at once.
func (r *responder) provide(resources int) {
	r.replies = slices.Grow(r.replies, resources)
	if missing := resources - len(r.atomics); missing > 0 {
		r.atomics = append(r.atomics, make([]reply, missing)...)
	}
}

func (q *QP) hasResources() bool { return len(q.resp.replies) < int(q.attr.ResponderResources) }

func (q *QP) executeRead(p *link.Packet) verdict {
	if q.attr.Access&driver.RemoteRead == 0 || !q.hasResources() || p.Length > MaxMessage {
		return invalidRequest
	}
	if _, ok := q.remote(q.targetPD(), p.RKey, p.Addr, p.Length, driver.RemoteRead); !ok {
		return accessViolation
	}
	q.accept(reply{psn: p.PSN, rkey: p.RKey, length: p.Length, addr: p.Addr, pd: q.targetPD()})
	return accepted
}

func (q *QP) executeAtomic(p *link.Packet) verdict {
	if q.attr.Access&driver.RemoteAtomic == 0 || !q.hasResources() || p.Addr%8 != 0 {
		return invalidRequest
	}
	target, ok := q.remote(q.targetPD(), p.RKey, p.Addr, 8, driver.RemoteAtomic)
	if !ok {
		return accessViolation
	}
	word := q.e.bytes[:8]
	dma.Copy(word, target.bytes())
	found := binary.NativeEndian.Uint64(word)
	if p.Opcode.Operation() == wire.FetchAdd {
		target.write(binary.NativeEndian.AppendUint64(word[:0], found+p.Operand))
	} else if found == p.Compare {
		target.write(binary.NativeEndian.AppendUint64(word[:0], p.Operand))
	}
	r := &q.resp
	r.lastAtomic = (r.lastAtomic + 1) % len(r.atomics)
	r.atomics[r.lastAtomic] = reply{psn: p.PSN, atomic: true, addr: found}
	q.accept(r.atomics[r.lastAtomic])
	return accepted
}

// accept moves past a read or an atomic. Its reply acknowledges all before it.
func (q *QP) accept(answer reply) {
	r := &q.resp
	r.expected, r.owed, r.offered = r.expected.Add(int(q.packets(answer.length))), false, false
	r.msn++
	q.queueReply(answer)
}

func (q *QP) queueReply(answer reply) {
	if q.resp.replies = append(q.resp.replies, answer); len(q.resp.replies) == 1 {
		q.sendReplies()
	}
}

// receiveDuplicate answers a request that was carried out before. A read is
// repeated; an atomic must not be, so its result is.
func (q *QP) receiveDuplicate(p *link.Packet) {
	r, traits := &q.resp, p.Opcode.Traits()
	q.e.count.duplicates++
	if traits&wire.HasPayload != 0 {
		if p.AckRequest || traits&wire.Last != 0 {
			q.oweACK(false)
		}
		return
	}
	answer, ok := q.repeat(p)
	if !ok {
		return
	}
	// The peer has gone back to here, and will ask again for all that follows.
	r.replies = slices.DeleteFunc(r.replies, func(queued reply) bool {
		return queued.psn.Add(int(q.packets(queued.length))).Since(p.PSN) > 0
	})
	if q.hasResources() {
		q.queueReply(answer)
	}
}

func (q *QP) repeat(p *link.Packet) (reply, bool) {
	r := &q.resp
	if p.Opcode.Traits()&wire.Atomic != 0 {
		for age := range r.atomics {
			if old := r.atomics[(r.lastAtomic-age+len(r.atomics))%len(r.atomics)]; old.atomic && old.psn == p.PSN {
				return old, true
			}
		}
		return reply{}, false
	}
	pd := q.pd
	if q.domain != nil {
		s := q.e.srqs.get(p.SRQ)
		if s == nil || s.domain != q.domain {
			return reply{}, false
		}
		pd = s.pd
	}
	ok := q.attr.Access&driver.RemoteRead != 0 && p.Length <= MaxMessage && int(q.packets(p.Length)) <= r.expected.Since(p.PSN)
	if _, granted := q.remote(pd, p.RKey, p.Addr, p.Length, driver.RemoteRead); ok && !granted {
		// The network may have kept this copy until long after the read ended and
		// its key was given up, so the QP lives on. A requester that still waits
		// for the read takes the NAK as its end.
		q.acknowledgeWith(wire.NAKRemoteAccess, p.PSN)
		return reply{}, false
	}
	return reply{psn: p.PSN, rkey: p.RKey, length: p.Length, addr: p.Addr, pd: pd}, ok
}

var readResponses = [4]wire.Operation{wire.ReadResponseMiddle, wire.ReadResponseFirst, wire.ReadResponseLast, wire.ReadResponseOnly}

// sendReplies sends one burst, and leaves the rest for the QP's next turn.
func (q *QP) sendReplies() {
	r := &q.resp
	for sent := 0; len(r.replies) > 0; {
		if sent >= burst {
			q.e.schedule(q)
			return
		}
		answer := &r.replies[0]
		if answer.atomic {
			h := q.responseHeader(wire.AtomicAcknowledge, answer.psn)
			h.Operand = answer.addr
			q.e.countSent(1, 0)
			q.peer.link.Send(&q.route, h, nil)
		} else {
			source, ok := q.remote(answer.pd, answer.rkey, answer.addr, answer.length, driver.RemoteRead)
			if !ok {
				q.refuse(accessViolation, answer.psn)
				return
			}
			sent += q.sendReadResponse(answer, source)
		}
		if answer.length == 0 {
			r.replies = slices.Delete(r.replies, 0, 1)
		}
	}
	if r.owed {
		q.e.schedule(q)
	}
}

// sendReadResponse sends the first packet of what is left, and returns its size.
func (q *QP) sendReadResponse(answer *reply, source piece) int {
	out, local := q.link()
	size, lend := uint32(1)<<q.mtuShift, false
	if local != nil {
		size = link.MaxCopiedRun
		// A window can end at any time, and does not know which links to recall from.
		if lend = answer.length >= link.MinLentRun && q.e.keys.get(answer.rkey>>8).window == 0 && source.lendable(local); lend {
			size = link.MaxLentRun
		}
	}
	size = min(size, answer.length)
	source.mem = source.mem[:size]
	h := q.responseHeader(readResponses[place(!answer.begun, size == answer.length)], answer.psn)
	if lend {
		local.Lend(h, q.num|lentReply, source.region.Shared, source.mem)
	} else {
		out.Send(&q.route, h, source.bytes())
	}
	packets := int(q.packets(size))
	q.e.countSent(packets, int(size))
	answer.psn, answer.addr, answer.length, answer.begun = answer.psn.Add(packets), answer.addr+uint64(size), answer.length-size, true
	return int(size)
}

// lentReply marks the lender of read responses. They are not recalled with the
// QP's requests, since the reads before a fault must still succeed.
const lentReply = 1 << 24

// recallReplies is for an application that ends the peer's right to read. It may
// then reuse the memory, which a read that was lent would go on to see.
func (q *QP) recallReplies() {
	if q.peer != nil && q.peer.local != nil {
		q.peer.local.Recall(q.num | lentReply)
	}
}
