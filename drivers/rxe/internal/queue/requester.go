package queue

import (
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// Opcodes are those that the device has.
const Opcodes driver.OpcodeSet = 1<<driver.OpSend | 1<<driver.OpSendImm | 1<<driver.OpSendInv |
	1<<driver.OpWrite | 1<<driver.OpWriteImm | 1<<driver.OpRead |
	1<<driver.OpCompareSwap | 1<<driver.OpFetchAdd | 1<<driver.OpAtomicWrite |
	1<<driver.OpLocalInv | 1<<driver.OpBindMW

// NextRequest returns the request at SQ.Next, which has passed its checks and has
// its sequence numbers. It returns nil if there is none, or if it has to wait for
// earlier ones. On the way it carries out local requests and reports local faults.
func (q *QP) NextRequest() *SendWQE {
	s := &q.SQ
	for s.Next != s.Tail {
		w := s.At(s.Next)
		if s.Next == s.Begun && !q.begin(w) {
			return nil
		}
		if w.Status != driver.StatusSuccess {
			if s.Next == s.Head {
				q.FailRequest(w.Status, 0, "")
			}
			return nil
		}
		if w.First != w.End {
			return w
		}
		q.retire(driver.StatusSuccess)
		q.checkDrained()
	}
	return nil
}

// begin checks a request and gives it its sequence numbers, or carries it out if
// it is a local one. It reports false if the request has to wait.
func (q *QP) begin(w *SendWQE) bool {
	s := &q.SQ
	isLocal := w.Op.Traits().Has(driver.TraitLocal)
	if q.State != driver.StateRTS || isLocal && s.InFlight() || s.Fetching > 0 && w.Flags&driver.FlagFence != 0 {
		return false
	}
	s.Begun++
	w.First = s.assigned
	w.End = s.assigned
	if isLocal {
		w.Status = q.runLocal(w)
		return true
	}
	w.Status = q.checkRequest(w)
	if w.Status == driver.StatusSuccess {
		w.End += Seq(q.Packets(w.Length))
		s.assigned = w.End
		if w.Fetches() {
			s.Fetching++
		}
	}
	return true
}

func (q *QP) runLocal(w *SendWQE) driver.Status {
	switch {
	case q.Service == wire.UD:
		return driver.StatusLocalQPOperation
	case w.Op == driver.OpBindMW && !q.bind(&q.SQ.binds[q.SQ.slot(q.SQ.Next)]):
		return driver.StatusWindowBind
	case w.Op == driver.OpLocalInv && !q.invalidate(q.pd, w.Imm, false):
		return driver.StatusWindowBind
	}
	return driver.StatusSuccess
}

// checkRequest finds the faults for which nothing of a request may be sent. The memory
// for the result of a read or an atomic is not among them. As on an adapter, that is
// checked when the response comes, so a fault that the responder finds comes first.
func (q *QP) checkRequest(w *SendWQE) driver.Status {
	switch {
	case !Opcodes.Has(w.Op), !q.Reliable && !q.transport.Opcodes().Has(w.Op):
		return driver.StatusLocalQPOperation
	case q.Service == wire.UD && (w.AH == nil || w.AH.PD != q.pd):
		return driver.StatusLocalQPOperation
	case w.Length > MaxMessage, q.Service == wire.UD && w.Length > 1<<q.MTUShift:
		return driver.StatusLocalLength
	case !w.Fetches():
		if w.sges > 1 && !q.canGather(w) { // Payload checks a single SGE
			return driver.StatusLocalProtection
		}
	case q.Attr.InitiatorDepth == 0:
		return driver.StatusLocalQPOperation
	case w.Op == driver.OpAtomicWrite && w.Length != 0, w.ReturnsWord() && w.Length != WordSize:
		return driver.StatusLocalLength
	}
	return driver.StatusSuccess
}

// canGather reports whether all SGEs of the request at SQ.Next can be read.
func (q *QP) canGather(w *SendWQE) bool {
	_, ok := q.Group.local(q.pd, q.SQ.sgl(q.SQ.Next), 0, w.Length, 0)
	return ok
}

// Payload returns the pieces that hold size bytes at offset in the request at an
// index. They are valid until the next call. It reports false if an SGE is bad.
func (q *QP) Payload(index, offset, size uint32) ([]Piece, bool) {
	s, g := &q.SQ, q.Group
	if s.At(index).sges > 0 {
		return g.local(q.pd, s.sgl(index), offset, size, 0)
	}
	g.pieces[0].set(s.inline[s.slot(index)*s.size.Inline:][offset:offset+size], nil)
	return g.pieces[:1], true
}
