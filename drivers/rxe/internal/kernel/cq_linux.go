package kernel

import (
	"unsafe"

	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

type completionQueue struct {
	ring
	context *uverbs.Context
}

const cqeSize = unsafe.Sizeof(completion{})

func createCQ(cq *uverbs.CQ) error {
	var at mapInfo
	if err := cq.Create(uverbs.UData{Out: uverbs.Bytes(&at)}); err != nil {
		return err
	}
	q := &completionQueue{context: cq.Context}
	cq.Poll = q.poll
	cq.Release = func() { cq.Context.Unmap(q.mem) }
	cq.Resize = func(depth int) error {
		if err := cq.ResizeTo(depth, uverbs.UData{Out: uverbs.Bytes(&at)}); err != nil {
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
		cqe := (*completion)(q.slot(index)) // a slot has room for one
		index++
		wc := &wcs[i]
		*wc = driver.WC{
			ID: cqe.wrID, Len: cqe.byteLen, Imm: cqe.ex, QPN: cqe.qpNum, VendorErr: cqe.vendorErr,
			Status: driver.Status(cqe.status), Op: driver.WCOpcode(cqe.opcode), Flags: driver.WCFlags(cqe.wcFlags),
			SrcQPN: cqe.srcQP, SrcLID: cqe.slid, PKeyIndex: cqe.pkeyIndex, ServiceLevel: cqe.sl, PathBits: cqe.dlidPathBits,
		}
		if wc.Flags&driver.WCWithImm != 0 {
			wc.Imm = bigEndian(wc.Imm)
		}
	}
	// Asked last, because removal puts zeros where the completions were.
	if q.context.Gone() {
		return 0, iface.ErrRemoved
	}
	if n > 0 {
		q.consume(index)
	}
	return n, nil
}
