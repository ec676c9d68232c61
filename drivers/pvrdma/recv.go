//go:build linux && (amd64 || arm64)

package pvrdma

import (
	"unsafe"

	"github.com/verbena/verbena/drivers/pvrdma/internal/device"
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

// recvQueue is the receive queue of a QP, or an SRQ.
type recvQueue struct {
	hca *hca
	ring
	doorbell *uint32
	bell     uint32
}

func (q *recvQueue) post(wrs []driver.RecvWR) (int, error) {
	if q.hca.Gone() {
		return 0, iface.ErrRemoved
	}
	n, err := q.room(len(wrs))
	for i := range wrs[:n] {
		slot := q.claim()
		wqe := (*device.RecvWQE)(unsafe.Pointer(&slot[0])) // every slot holds a header
		wqe.WRID, wqe.NumSGE = wrs[i].ID, putSGEs(slot[device.RecvHeaderSize:], wrs[i].SGL)
	}
	if n > 0 {
		q.announce(q.doorbell, q.bell)
	}
	return n, err
}

func (h *hca) createSRQ(srq *uverbs.SRQ) error {
	config := &srq.Config
	config.Depth, config.MaxSGE = device.RoundUp(config.Depth), max(config.MaxSGE, 1)
	slot := device.WQESize(device.RecvHeaderSize, config.MaxSGE)
	// The C provider gives the device twice the pages that the ring fills. No
	// source says whether ESXi needs them, so it gets the same from us.
	mem, err := h.alloc(device.PageSize+2*wholePages(config.Depth*slot), device.MaxPages)
	if err != nil {
		return err
	}
	srq.Release = func() { h.Unmap(mem) }
	var resp device.HandleResp
	if err := srq.Create(ringCommand(mem, &resp)); err != nil {
		return err
	}
	srq.Depth, srq.MaxSGE = config.Depth, config.MaxSGE
	q := &recvQueue{
		hca: h, ring: newRing(mem, device.RecvIndexes, mem[device.PageSize:], config.Depth, slot),
		doorbell: h.srqDoorbell, bell: device.SRQRecv | resp.Handle,
	}
	srq.PostRecv = q.post
	return nil
}

// ringCommand returns the private part of the command that creates a CQ or an SRQ.
func ringCommand(mem []byte, resp *device.HandleResp) uverbs.UData {
	cmd := device.CreateRing{BufAddr: uverbs.Addr(mem), BufSize: uint32(len(mem))}
	return uverbs.UData{In: uverbs.Bytes(&cmd), Out: uverbs.Bytes(resp), Pinned: len(mem)}
}
