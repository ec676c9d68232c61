package roce

import (
	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// AH is an address handle.
type AH struct {
	PD    *PD
	Route link.Route
}

// sendWQE is a request in a send queue.
type sendWQE struct {
	id     uint64
	op     driver.Opcode
	status driver.Status // of a local fault, which is reported in order
	flags  driver.SendFlags
	sges   uint32
	length uint32
	imm    uint32

	addr             uint64
	rkey, srq        uint32 // for UD, the Q_Key and the QP number
	compare, operand uint64
	ah               *AH

	// Set when the request is begun.
	first, end uint64 // its sequence numbers
	position   uint64 // the cost of all packets before it
	cost       uint64 // of each of its packets
}

// fetches reports whether the request is completed by a response of its own.
func (w *sendWQE) fetches() bool { return w.op >= driver.OpRead && w.op <= driver.OpFetchAdd }

// sendQueue is a ring of requests. Those from head to begun have sequence
// numbers, and next is the one to send from, which a retry moves back.
type sendQueue struct {
	wqes                    []sendWQE // its length is a power of two
	sges                    []driver.SGE
	inline                  []byte
	binds                   []bind // nil until the first bind
	head, next, begun, tail uint32
	size                    driver.QPCap
}

func newSendQueue(size driver.QPCap) sendQueue {
	slots := ceilPow2(size.SendDepth)
	return sendQueue{wqes: make([]sendWQE, slots), sges: make([]driver.SGE, slots*size.SendSGE), inline: make([]byte, slots*size.Inline), size: size}
}

func (s *sendQueue) slot(i uint32) int { return int(i) & (len(s.wqes) - 1) }

func (s *sendQueue) at(i uint32) *sendWQE { return &s.wqes[s.slot(i)] }

func (s *sendQueue) sgl(i uint32) []driver.SGE {
	return s.sges[s.slot(i)*s.size.SendSGE:][:s.at(i).sges]
}

// PostSend is driver.QP.PostSend. It adds the first packets to the link.
func (q *QP) PostSend(wrs []driver.SendWR) (n int, err error) {
	if q.state < driver.StateRTS {
		return 0, driver.ErrInvalid
	}
	for n < len(wrs) && err == nil {
		if err = q.enqueue(&wrs[n]); err == nil {
			n++
		}
	}
	if q.sending() {
		q.resp.replied = true
		q.sendRequests()
	} else {
		q.flushSends()
	}
	return n, err
}

func (q *QP) enqueue(wr *driver.SendWR) error {
	s := &q.sq
	if int(s.tail-s.head) >= s.size.SendDepth {
		return driver.ErrQueueFull
	}
	slot := s.slot(s.tail)
	w := &s.wqes[slot]
	w.id, w.op, w.status, w.flags, w.imm = wr.ID, wr.Op, driver.StatusSuccess, wr.Flags, wr.Imm
	w.addr, w.rkey, w.srq, w.compare, w.operand = wr.RemoteAddr, wr.RKey, wr.RemoteSRQ, wr.Compare, wr.Operand
	switch inline := wr.Flags&driver.FlagInline != 0; {
	case inline && len(wr.Inline) <= s.size.Inline && !w.fetches():
		w.sges, w.length = 0, uint32(copy(s.inline[slot*s.size.Inline:], wr.Inline))
	case !inline && len(wr.SGL) <= s.size.SendSGE:
		w.sges, w.length = uint32(len(wr.SGL)), copySGL(s.sges[slot*s.size.SendSGE:], wr.SGL)
	default:
		return driver.ErrInvalid
	}
	switch {
	case q.service == wire.UD:
		w.ah, _ = wr.AH.(*AH)
		w.rkey, w.srq = wr.QKey, wr.RemoteQPN
	case wr.Op == driver.OpBindMW:
		if err := s.keepBind(slot, wr.Bind); err != nil {
			return err
		}
	}
	s.tail++
	return nil
}

func (s *sendQueue) keepBind(slot int, b *driver.Bind) error {
	if b == nil {
		return driver.ErrInvalid
	}
	window, ok := b.MW.(*Window)
	if !ok {
		return driver.ErrInvalid
	}
	if s.binds == nil {
		s.binds = make([]bind, len(s.wqes))
	}
	region, _ := b.MR.(*Region)
	s.binds[slot] = bind{window, region, b.Addr, b.Length, b.Access, b.RKey}
	return nil
}

// retire completes the oldest request.
func (q *QP) retire(status driver.Status) {
	s := &q.sq
	w := s.at(s.head)
	if w.flags&driver.FlagSignaled != 0 || status != driver.StatusSuccess {
		q.complete(q.sendCQ, w.id, w.op.Completion(), status, false).Len = w.length
	}
	if s.next == s.head {
		s.next++
	}
	if s.begun == s.head {
		s.begun++
	}
	s.head++
}

func (q *QP) flushSends() {
	for q.sq.head != q.sq.tail {
		q.retire(driver.StatusFlushed)
	}
}

// failRequest completes the oldest request with an error. That ends a reliable
// QP; an unreliable one goes on receiving, in state SQE.
func (q *QP) failRequest(status driver.Status, detail string) {
	retries := q.req.retries
	if status == driver.StatusRNRRetryExceeded {
		retries = q.req.rnrRetries
	}
	failure := driver.Failure{Status: status, PSN: uint32(psnOf(q.req.acked)), Retries: retries, Detail: detail}
	if _, local := q.link(); local != nil {
		local.Recall(q.num)
	}
	q.retire(status)
	if q.reliable {
		q.fail(failure)
		return
	}
	q.state, q.failure = driver.StateSQE, failure
	q.req.start(q.req.assigned)
	q.flushSends()
}
