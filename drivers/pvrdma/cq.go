//go:build linux && (amd64 || arm64)

package pvrdma

import (
	"fmt"
	"unsafe"

	"github.com/verbena/verbena/drivers/pvrdma/internal/device"
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/drivers/uverbs/mmio"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

type completionQueue struct {
	hca *hca
	ring
	handle uint32
}

func (h *hca) createCQ(cq *uverbs.CQ) error {
	depth := device.RoundUp(cq.Config.Depth)
	cq.Config.Depth = depth
	mem, err := h.alloc(device.PageSize+wholePages(depth*device.CQESize), device.MaxPages)
	if err != nil {
		return err
	}
	cq.Release = func() { h.Unmap(mem) }
	var resp device.HandleResp
	if err := cq.Create(ringCommand(mem, &resp)); err != nil {
		return err
	}
	if cq.Depth != depth {
		return fmt.Errorf("pvrdma: the device has made a CQ of %d entries on a ring of %d", cq.Depth, depth)
	}
	q := &completionQueue{hca: h, ring: newRing(mem, device.RecvIndexes, mem[device.PageSize:], depth, device.CQESize), handle: resp.Handle}
	cq.Private, cq.Poll, cq.Arm = q, q.poll, q.arm
	return nil
}

func (q *completionQueue) cqe(index uint32) *device.CQE {
	return (*device.CQE)(unsafe.Pointer(&q.slot(index)[0])) // a slot is one CQE
}

func (q *completionQueue) poll(wcs []driver.WC) (int, error) {
	n, err := q.take(wcs)
	if n < len(wcs) && err == nil {
		// The hypervisor may be holding more, which it delivers within this store.
		mmio.Store32(q.hca.cqDoorbell, device.CQPoll|q.handle)
		var more int
		more, err = q.take(wcs[n:])
		n += more
	}
	switch {
	case q.hca.Gone():
		return 0, iface.ErrRemoved
	case n > 0:
		return n, nil // a broken ring will still be broken next time
	}
	return 0, err
}

// take moves what is in the ring now into wcs.
func (q *completionQueue) take(wcs []driver.WC) (n int, err error) {
	ready, err := q.ready()
	seen := 0
	for ; seen < ready && n < len(wcs); seen++ {
		cqe := q.cqe(q.head + uint32(seen))
		// An entry of no QP can only be a late one of a QP that is destroyed.
		if qpn, ok := q.hca.qps.number(uint32(cqe.QP)); ok {
			decode(&wcs[n], cqe, qpn)
			n++
		}
	}
	if seen > 0 {
		q.consume(seen)
	}
	return n, err
}

func decode(wc *driver.WC, cqe *device.CQE, qpn uint32) {
	*wc = driver.WC{
		ID: cqe.WRID, QPN: qpn, Flags: device.WCFlags.FromDevice(cqe.WCFlags), Len: cqe.ByteLen, Imm: cqe.ImmData,
		VendorErr: cqe.VendorErr, SrcQPN: cqe.SrcQP, SrcLID: cqe.SLID,
		PKeyIndex: cqe.PKeyIndex, ServiceLevel: cqe.SL, PathBits: cqe.DLIDPathBits,
	}
	wc.Status, _ = device.WCStatus.FromDevice(cqe.Status)
	wc.Op, _ = device.WCOpcode.FromDevice(cqe.Opcode)
	if wc.Flags&driver.WCWithInv == 0 {
		wc.Imm = device.Immediate(wc.Imm)
	}
}

func (q *completionQueue) arm(solicitedOnly bool) error {
	if q.hca.Gone() {
		return iface.ErrRemoved
	}
	bit := uint32(device.CQArm)
	if solicitedOnly {
		bit = device.CQArmSolicited
	}
	mmio.Store32(q.hca.cqDoorbell, bit|q.handle)
	return nil
}

// discard removes the completions of one QP. The others move towards the tail,
// since the slots beyond it are the device's.
func (q *completionQueue) discard(handle uint32) {
	ready, _ := q.ready() // none, if the ring is broken
	removed := 0
	for i := ready - 1; i >= 0; i-- {
		switch cqe := q.cqe(q.head + uint32(i)); {
		case (uint32(cqe.QP)^handle)&device.CQEHandleMask == 0:
			removed++
		case removed > 0:
			*q.cqe(q.head + uint32(i+removed)) = *cqe
		}
	}
	if removed > 0 {
		q.consume(removed)
	}
}
