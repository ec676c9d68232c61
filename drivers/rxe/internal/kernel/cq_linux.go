package kernel

import (
	"unsafe"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/uverbs"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

type completionQueue struct {
	ring
	device *uverbs.Device
}

const cqeSize = unsafe.Sizeof(abi.WC{})

func createCQ(cq *uverbs.CQ) error {
	var at mapInfo
	if err := cq.Create(uverbs.UData{Out: abi.Bytes(&at)}); err != nil {
		return err
	}
	q := &completionQueue{device: cq.Context.Device}
	cq.Poll = q.poll
	cq.Release = func() { cq.Context.Unmap(q.mem) }
	cq.Resize = func(depth int) error {
		if err := cq.ResizeTo(depth, uverbs.UData{Out: abi.Bytes(&at)}); err != nil {
			return err
		}
		return q.remap(cq.Context, at, cqeSize)
	}
	return q.remap(cq.Context, at, cqeSize)
}

func (q *completionQueue) poll(wcs []driver.WC) (int, error) {
	index := q.consumer()
	n := min(len(wcs), int((q.producer()-index)&q.mask))
	for i := range n {
		cqe := (*abi.WC)(q.slot(index)) // a slot has room for one
		index++
		wc := &wcs[i]
		*wc = driver.WC{
			ID: cqe.WRID, Len: cqe.ByteLen, Imm: cqe.Ex, QPN: cqe.QPNum, VendorErr: cqe.VendorErr,
			Status: driver.Status(cqe.Status), Op: driver.WCOpcode(cqe.Opcode), Flags: driver.WCFlags(cqe.WCFlags),
			SrcQPN: cqe.SrcQP, SrcLID: cqe.SLID, PKeyIndex: cqe.PkeyIndex, ServiceLevel: cqe.SL, PathBits: cqe.DLIDPathBits,
		}
		if wc.Flags&driver.WCWithImm != 0 {
			wc.Imm = abi.BigEndian32(wc.Imm)
		}
	}
	// Asked last, because removal puts zeros where the completions were.
	if q.device.Gone() {
		return 0, iface.ErrRemoved
	}
	if n > 0 {
		q.consume(index)
	}
	return n, nil
}
