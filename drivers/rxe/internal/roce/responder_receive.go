package roce

import (
	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// holdReceive makes sure that the responder holds a receive request.
func (q *QP) holdReceive() bool {
	r := &q.resp
	if r.holding {
		return true
	}
	queue, from := &q.rq, q.srq
	if q.domain != nil {
		from = r.target
	}
	if from != nil {
		queue = &from.queue
	}
	if queue.len() == 0 {
		return false
	}
	r.holding, r.from = true, from
	r.wqe, r.sgl = queue.pop()
	if from != nil {
		from.consumed()
	}
	return true
}

// keepReceive copies the list of a request that is held beyond this packet.
func (q *QP) keepReceive() {
	if r := &q.resp; r.holding {
		r.kept = append(r.kept[:0], r.sgl...)
		r.sgl = r.kept
	}
}

func (q *QP) receivePD() *PD {
	if from := q.resp.from; from != nil {
		return from.pd
	}
	return q.pd
}

// releaseReceive completes the request that is held.
func (q *QP) releaseReceive(op driver.WCOpcode, status driver.Status, solicited bool) *driver.WC {
	r, cq := &q.resp, q.recvCQ
	r.holding = false
	if q.domain != nil {
		cq = r.from.cq
	}
	return q.complete(cq, r.wqe.id, op, status, solicited)
}

// deliver completes the request that is held with the message that p ends.
func (q *QP) deliver(p *link.Packet, op driver.WCOpcode) *driver.WC {
	wc := q.releaseReceive(op, driver.StatusSuccess, p.Solicited)
	wc.Len = q.resp.received
	switch traits := p.Opcode.Traits(); {
	case traits&wire.HasImm != 0:
		wc.Flags, wc.Imm = driver.WCWithImm, p.Imm
	case traits&wire.HasIETH != 0:
		wc.Flags, wc.Imm = driver.WCWithInv, p.Imm
	}
	return wc
}

func (q *QP) flushReceives() {
	if r := &q.resp; r.holding && (r.from == nil || !r.from.destroyed) {
		q.releaseReceive(driver.WCRecv, driver.StatusFlushed, false)
	}
	for q.rq.len() > 0 {
		wqe, _ := q.rq.pop()
		q.complete(q.recvCQ, wqe.id, driver.WCRecv, driver.StatusFlushed, false)
	}
}
