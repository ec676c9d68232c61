package kernel

import (
	"unsafe"

	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

type sendQueue struct {
	ring
	context  *uverbs.Context
	datagram bool
	doorbell func() error
}

const sendHeader = unsafe.Sizeof(sendWQE{})

func createQP(qp *uverbs.QP) error {
	// The kernel fails any request with a payload, even inline, on a queue without room for an SGE.
	qp.Config.Cap.SendSGE = max(qp.Config.Cap.SendSGE, 1)
	var resp createQPResp
	if err := qp.Create(uverbs.UData{Out: uverbs.Bytes(&resp)}); err != nil {
		return err
	}
	c := qp.Context
	send := &sendQueue{context: c, datagram: qp.Config.Type == driver.UD, doorbell: qp.Doorbell().Run}
	recv := &recvQueue{context: c}
	qp.PostSend = send.post
	qp.Change = func(attr *driver.QPAttr, mask driver.AttrMask) error {
		err := qp.Modify(attr, mask, uverbs.UData{})
		if err == nil {
			send.modified(attr, mask)
		}
		return err
	}
	qp.Release = func() {
		c.Unmap(send.mem)
		c.Unmap(recv.mem)
	}
	if qp.SRQ == nil {
		qp.PostRecv = recv.post
		if err := recv.remap(c, resp.recv, recvSize(qp.Cap.RecvSGE)); err != nil {
			return err
		}
	}
	payload := max(uintptr(qp.Cap.Inline), uintptr(qp.Cap.SendSGE)*unsafe.Sizeof(sge{}))
	return send.remap(c, resp.send, sendHeader+payload)
}

func (q *sendQueue) modified(attr *driver.QPAttr, mask driver.AttrMask) {
	// The kernel does not start by itself on what was posted in state SQD.
	if mask&driver.AttrState != 0 && attr.State == driver.StateRTS && q.producer() != q.consumer() {
		_ = q.doorbell() // fails only on removal, which the next call reports
	}
}

func (q *sendQueue) post(wrs []driver.SendWR) (int, error) {
	if q.context.Gone() {
		return 0, iface.ErrRemoved
	}
	var err error
	index, n := q.room(len(wrs))
	if n < len(wrs) {
		err = driver.ErrQueueFull
	}
	for i := range n {
		q.fill(q.slot(index), &wrs[i])
		index++
	}
	if n > 0 {
		q.produce(index)
		// The requests are the kernel's now, so they count as accepted whatever the doorbell says.
		// In a state that can send it fails only on removal, which the next call reports.
		_ = q.doorbell()
	}
	return n, err
}

// fill writes a request into a slot, which has room for a sendWQE and its payload.
func (q *sendQueue) fill(slot unsafe.Pointer, wr *driver.SendWR) {
	wqe := (*sendWQE)(slot)
	clear(uverbs.Bytes(wqe))
	wqe.id, wqe.opcode, wqe.flags = wr.ID, uint32(wr.Op), uint32(wr.Flags)
	if wr.Flags&driver.FlagInline != 0 {
		length := uint32(copy(tail[byte](&q.ring, slot, sendHeader), wr.Inline))
		wqe.dma = dmaInfo{length: length, resid: length}
	} else {
		wqe.dma = putSGL(tail[sge](&q.ring, slot, sendHeader), wr.SGL)
	}
	switch wr.Op {
	case driver.OpSendImm, driver.OpWriteImm:
		wqe.ex = bigEndian(wr.Imm)
	case driver.OpSendInv:
		wqe.ex = wr.Imm
	}
	switch wr.Op {
	case driver.OpSend, driver.OpSendImm:
		if q.datagram {
			ud := (*udWR)(slot)
			ud.remoteQPN, ud.qkey, ud.ahNum = wr.RemoteQPN, wr.QKey, uint32(wr.AH.(*uverbs.AH).Private.(ahNumber))
		}
	case driver.OpWrite, driver.OpWriteImm, driver.OpRead:
		rdma := (*rdmaWR)(slot)
		rdma.remoteAddr, rdma.rkey, wqe.iova = wr.RemoteAddr, wr.RKey, wr.RemoteAddr
	case driver.OpCompareSwap, driver.OpFetchAdd:
		atomic := (*atomicWR)(slot)
		atomic.remoteAddr, atomic.rkey, atomic.compareAdd, wqe.iova = wr.RemoteAddr, wr.RKey, wr.Operand, wr.RemoteAddr
		if wr.Op == driver.OpCompareSwap {
			atomic.compareAdd, atomic.swap = wr.Compare, wr.Operand
		}
	case driver.OpAtomicWrite:
		rdma := (*rdmaWR)(slot)
		rdma.remoteAddr, rdma.rkey = wr.RemoteAddr, wr.RKey
		wqe.iova = wr.RemoteAddr
		// The bytes lie where the first SGE would, for which every queue has room.
		tail[uint64](&q.ring, slot, sendHeader)[0] = wr.Operand
		wqe.dma = dmaInfo{length: 8, resid: 8}
	}
}
