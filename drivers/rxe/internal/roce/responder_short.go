package roce

import (
	"github.com/verbena/verbena/drivers/rxe/internal/dma"
	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/verbs/driver"
)

// receiveShort is receiveRequest for the usual RC send: one packet, the one that
// is expected, which fits the first SGE of the next receive request. For any
// other, and for any that fails a check, it changes nothing and reports false.
func (q *QP) receiveShort(p *link.Packet) bool {
	if !q.awaits(p) || len(p.Payload) > 1<<q.mtuShift || p.Loan != nil || !q.placeShort(p.Payload, p.Solicited) {
		return false
	}
	q.acceptShort(1, p.AckRequest)
	return true
}

// receiveTrain takes messages as receiveShort does, and from the first that it
// cannot take passes them on one by one.
func (q *QP) receiveTrain(p *link.Packet) {
	n, bytes := 0, 0
	for train := p.Payload; n > 0 || q.awaits(p); n++ {
		message, rest, ok := link.NextCar(train)
		if !ok || !q.placeShort(message, p.Solicited) {
			p.Payload = train
			break
		}
		train, bytes = rest, bytes+len(message)
	}
	if n > 0 {
		q.e.count.rxPackets += uint64(n)
		q.e.count.rxBytes += uint64(bytes)
		q.acceptShort(n, p.AckRequest && len(p.Payload) == 0)
		p.PSN = p.PSN.Add(n)
	}
	p.Uncouple(q.e)
}

// awaits reports whether p is expected, as the start of a message.
func (q *QP) awaits(p *link.Packet) bool {
	r := &q.resp
	return p.PSN == r.expected && r.inside == 0 && !r.holding && q.state == driver.StateRTS
}

// placeShort completes the next receive request with a whole message, if it can.
func (q *QP) placeShort(message []byte, solicited bool) bool {
	queue, pd := &q.rq, q.pd
	if q.srq != nil {
		queue, pd = &q.srq.queue, q.srq.pd
	}
	slot := int(queue.head) & (len(queue.wqes) - 1)
	wqe := &queue.wqes[slot]
	if queue.len() == 0 || wqe.sges == 0 {
		return false
	}
	target := q.e.plain(pd, &queue.sges[slot*queue.maxSGE], driver.LocalWrite)
	if len(message) > len(target) {
		return false
	}
	dma.Copy(target, message)
	if queue.head++; q.srq != nil {
		q.srq.consumed()
	}
	q.complete(q.recvCQ, wqe.id, driver.WCRecv, driver.StatusSuccess, solicited).Len = uint32(len(message))
	return true
}

func (q *QP) acceptShort(n int, asked bool) {
	r := &q.resp
	r.expected, r.msn, r.nak, r.silent = r.expected.Add(n), r.msn+uint32(n), 0, false
	if asked {
		q.oweACK(true)
	} else {
		q.offerACK()
	}
}
