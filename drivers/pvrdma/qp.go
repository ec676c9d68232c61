//go:build linux && (amd64 || arm64)

package pvrdma

import (
	"fmt"

	"github.com/verbena/verbena/drivers/pvrdma/internal/device"
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/verbs/driver"
)

func (h *hca) createQP(qp *uverbs.QP) error {
	size := &qp.Config.Cap
	if size.Inline > 0 {
		return fmt.Errorf("%w: Inline is %d, and the device has no inline data", driver.ErrLimit, size.Inline)
	}
	size.SendDepth, size.SendSGE = device.RoundUp(size.SendDepth), max(size.SendSGE, 1)
	if qp.SRQ == nil {
		size.RecvDepth, size.RecvSGE = device.RoundUp(size.RecvDepth), max(size.RecvSGE, 1)
	}
	sendSlot, recvSlot := device.WQESize(device.SendHeaderSize, size.SendSGE), device.WQESize(device.RecvHeaderSize, size.RecvSGE)
	sendBytes, recvBytes := device.PageSize+wholePages(size.SendDepth*sendSlot), wholePages(size.RecvDepth*recvSlot)
	mem, err := h.alloc(sendBytes+recvBytes, device.MaxQPPages)
	if err != nil {
		return err
	}
	qp.Release = func() { h.Unmap(mem) }

	cmd := device.CreateQP{SBufAddr: uverbs.Addr(mem), SBufSize: uint32(sendBytes)}
	if recvBytes > 0 {
		cmd.RBufAddr, cmd.RBufSize = uverbs.Addr(mem[sendBytes:]), uint32(recvBytes)
	}
	var resp device.CreateQPResp
	if err := qp.Create(uverbs.UData{In: uverbs.Bytes(&cmd), Out: uverbs.Bytes(&resp), Pinned: len(mem)}); err != nil {
		return err
	}
	qp.Cap = *size // the rings are what they are, whatever the kernel reports

	// From device version 20 on, doorbells and CQEs name a QP by a handle that
	// need not be its number. A kernel that knows nothing of that does not answer.
	handle := qp.Num
	if resp.QPN == qp.Num {
		handle = resp.QPHandle
	}
	if err := h.qps.add(handle, qp.Num); err != nil {
		return err
	}
	send := &sendQueue{
		hca: h, ring: newRing(mem, device.SendIndexes, mem[device.PageSize:], size.SendDepth, sendSlot),
		bell: device.QPSend | handle, datagram: qp.Config.Type == driver.UD,
	}
	qp.PostSend = send.post
	rings := []*ring{&send.ring}
	if qp.SRQ == nil {
		recv := &recvQueue{
			hca: h, ring: newRing(mem, device.RecvIndexes, mem[sendBytes:], size.RecvDepth, recvSlot),
			doorbell: h.qpDoorbell, bell: device.QPRecv | handle,
		}
		qp.PostRecv = recv.post
		rings = append(rings, &recv.ring)
	}

	discardCompletions := func() {
		qp.SendCQ.Private.(*completionQueue).discard(handle)
		qp.RecvCQ.Private.(*completionQueue).discard(handle)
	}
	qp.Change = func(attr *driver.QPAttr, mask driver.AttrMask) error {
		if err := qp.Modify(attr, mask, uverbs.UData{}); err != nil {
			// The kernel has noted the move even if the device refused it, and would
			// judge the next from there. A query gives it the device's state again.
			_, _ = qp.Query()
			return err
		}
		if mask&driver.AttrQKey != 0 {
			send.qkey = attr.QKey
		}
		if mask&driver.AttrState != 0 && attr.State == driver.StateReset {
			discardCompletions()
			for _, r := range rings {
				r.reset()
			}
		}
		return nil
	}
	qp.Release = func() {
		discardCompletions()
		h.qps.remove(handle)
		h.Unmap(mem)
	}
	return nil
}
