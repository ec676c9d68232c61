//go:build ibverbs && linux && cgo

package ibverbs

import (
	"context"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

// isSiw reports whether a device is the kernel's Soft-iWARP.
func isSiw(attr *driver.DeviceAttr) bool {
	const vendorID = 0x626d74
	return attr.VendorID == vendorID
}

// drainSiw is DrainQP. siw has flushed both queues when the move to ERR returns, and
// never looks at them again, so a marker that is posted then would not complete.
func (d *device) drainSiw(context.Context, driver.Handle) error {
	if d.Gone() {
		return iface.ErrRemoved
	}
	return nil
}

// withEmptySGE returns post with one empty SGE in each request that has none. libsiw
// refuses such a receive, and for such a read uses the SGE of an earlier request.
func withEmptySGE[W driver.SendWR | driver.RecvWR](post func([]W) (int, error), listOf func(*W) *[]driver.SGE) func([]W) (int, error) {
	empty := make([]driver.SGE, 1)
	var changed []W // posts to one queue do not overlap
	return func(wrs []W) (int, error) {
		changed = append(changed[:0], wrs...)
		for i := range changed {
			if list := listOf(&changed[i]); len(*list) == 0 {
				*list = empty
			}
		}
		return post(changed)
	}
}

func sendList(wr *driver.SendWR) *[]driver.SGE { return &wr.SGL }
func recvList(wr *driver.RecvWR) *[]driver.SGE { return &wr.SGL }

// mendSiw works around Soft-iWARP and its provider.
func (d *device) mendSiw(t *driver.Table) {
	createQP, createSRQ := t.CreateQP, t.CreateSRQ
	t.DrainQP = d.drainSiw
	t.CreateQP = func(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
		qp, err := createQP(pd, config)
		qp.PostSend = withEmptySGE(qp.PostSend, sendList)
		if qp.PostRecv != nil {
			qp.PostRecv = withEmptySGE(qp.PostRecv, recvList)
		}
		return qp, err
	}
	t.CreateSRQ = func(pd driver.Handle, config driver.SRQConfig) (driver.SRQ, error) {
		srq, err := createSRQ(pd, config)
		srq.PostRecv = withEmptySGE(srq.PostRecv, recvList)
		return srq, err
	}
}
