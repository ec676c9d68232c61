package kernel

import (
	"math"
	"runtime"
	"unsafe"

	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

// recvQueue is the receive queue of a QP, or an SRQ. It has no doorbell: the
// kernel looks at it when a packet arrives.
type recvQueue struct {
	ring
	context *uverbs.Context
}

func recvSize(sges int) uintptr {
	return unsafe.Sizeof(recvWQE{}) + uintptr(sges)*unsafe.Sizeof(sge{})
}

func (q *recvQueue) post(wrs []driver.RecvWR) (int, error) {
	if q.context.Gone() {
		return 0, iface.ErrRemoved
	}
	index, n := q.room(len(wrs))
	for i := range n {
		slot := q.slot(index)
		index++
		*(*recvWQE)(slot) = recvWQE{wrID: wrs[i].ID, dma: putSGL(tail[sge](&q.ring, slot, unsafe.Sizeof(recvWQE{})), wrs[i].SGL)}
	}
	q.produce(index)
	if n < len(wrs) {
		return n, driver.ErrQueueFull
	}
	return n, nil
}

// putSGL copies a request's SGEs into its slot, and returns their description.
func putSGL(into []sge, sgl []driver.SGE) dmaInfo {
	var total uint64
	for i, s := range sgl {
		into[i] = sge{addr: s.Addr, length: s.Length, lkey: s.LKey}
		total += uint64(s.Length)
	}
	length := uint32(min(total, math.MaxInt32))
	return dmaInfo{length: length, resid: length, numSGE: uint32(len(sgl))}
}

func createSRQ(srq *uverbs.SRQ) error {
	srq.Config.MaxSGE = max(srq.Config.MaxSGE, 1)
	var resp createSRQResp
	if err := srq.Create(uverbs.UData{Out: uverbs.Bytes(&resp)}); err != nil {
		return err
	}
	q := &recvQueue{context: srq.Context}
	move := func(at mapInfo) error {
		err := q.remap(srq.Context, at, recvSize(srq.MaxSGE))
		srq.Depth = int(q.mask) // some kernels report what was asked for, not what they gave
		return err
	}
	srq.PostRecv = q.post
	srq.Release = func() { srq.Context.Unmap(q.mem) }
	srq.Change = func(attr driver.SRQAttr, mask driver.SRQAttrMask) error {
		// This command has no answer, so the kernel writes through an address in the request.
		// It wants that address even when only the limit changes.
		at := new(mapInfo)
		var pinner runtime.Pinner
		pinner.Pin(at)
		defer pinner.Unpin()
		err := srq.Modify(attr, mask, uverbs.UData{In: uverbs.Bytes(&modifySRQCmd{mmapInfoAddr: uverbs.Addr(uverbs.Bytes(at))})})
		if err != nil || mask&driver.SRQAttrDepth == 0 {
			return err
		}
		return move(*at)
	}
	return move(resp.queue)
}
