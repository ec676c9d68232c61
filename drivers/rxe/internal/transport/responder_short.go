package transport

import (
	"github.com/verbena/verbena/drivers/rxe/internal/dma"
	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/verbs/driver"
)

// receiveShort is receiveRequest for the usual RC send: one packet, the one that
// is expected, which fits the first SGE of the next receive request. For any
// other, and for any that fails a check, it changes nothing and reports false.
func (q *QP) receiveShort(p *link.Packet) bool {
	r, size := &q.resp, len(p.Payload)
	queue, pd := &q.rq, q.pd
	if q.srq != nil {
		queue, pd = &q.srq.queue, q.srq.pd
	}
	if p.PSN != r.expected || r.inside != 0 || r.holding || q.state != driver.StateRTS || size > 1<<q.mtuShift || p.Loan != nil || queue.len() == 0 {
		return false
	}
	slot := int(queue.head) & (len(queue.wqes) - 1)
	wqe := &queue.wqes[slot]
	if wqe.sges == 0 {
		return false
	}
	target := q.e.plain(pd, &queue.sges[slot*queue.maxSGE], driver.LocalWrite)
	if size > len(target) {
		return false
	}
	dma.Copy(target, p.Payload)
	if queue.head++; q.srq != nil {
		q.srq.consumed()
	}
	q.complete(q.recvCQ, wqe.id, driver.WCRecv, driver.StatusSuccess, p.Solicited).Len = uint32(size)
	r.expected, r.msn, r.nak, r.silent = r.expected.Add(1), r.msn+1, 0, false
	if p.AckRequest {
		q.oweACK(true)
	} else {
		q.offerACK()
	}
	return true
}
