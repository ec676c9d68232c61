//go:build ibverbs && linux && cgo

package ibverbs

import (
	"context"
	"errors"
	"fmt"
	"sync"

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

// withSoundLists returns post with the empty SGEs left out, on one of which siw follows
// a null pointer. A request with no other keeps one: libsiw refuses a receive without
// an SGE, and for such a read uses the SGE of an earlier request.
func withSoundLists[W driver.SendWR | driver.RecvWR](post func([]W) (int, error), listOf func(*W) *[]driver.SGE) func([]W) (int, error) {
	// Posts to one queue do not overlap, so these serve them all.
	var changed []W
	var sges []driver.SGE
	return func(wrs []W) (int, error) {
		changed = append(changed[:0], wrs...)
		sges = sges[:0]
		for i := range changed {
			list, start := listOf(&changed[i]), len(sges)
			var empty driver.SGE
			for _, sge := range *list {
				if sge.Length == 0 {
					empty = sge
				} else {
					sges = append(sges, sge)
				}
			}
			if len(sges) == start {
				sges = append(sges, empty)
			}
			*list = sges[start:]
		}
		return post(changed)
	}
}

// inOrder returns post with fences that keep the completions in order. siw completes a
// send or a write ahead of an earlier read, and stalls at a read that has a fence, which
// it does not need. The requests must be the driver's own copy.
func inOrder(post func([]driver.SendWR) (int, error)) func([]driver.SendWR) (int, error) {
	return func(wrs []driver.SendWR) (int, error) {
		for i := range wrs {
			if wrs[i].Op == driver.OpRead {
				wrs[i].Flags &^= driver.FlagFence
			} else {
				wrs[i].Flags |= driver.FlagFence
			}
		}
		return post(wrs)
	}
}

// coverBadOffset gives each context a CQ whose mapping spans the offset 1 MiB. libsiw
// takes that offset for a failure, so no queue could be made once the others had
// reached it: after some 50 QPs.
func coverBadOffset(t *driver.Table) {
	const depth = 1 << 20 / 32 // entries of 32 bytes, and a control word follows them
	open, closeContext := t.OpenContext, t.CloseContext
	var covers sync.Map // a CQ's handle by its context's
	t.OpenContext = func() (driver.Handle, error) {
		hca, err := open()
		if err != nil {
			return nil, err
		}
		cq, err := t.CreateCQ(hca, driver.CQConfig{Depth: depth})
		if err != nil {
			return nil, errors.Join(err, closeContext(hca))
		}
		covers.Store(hca, cq.Handle)
		return hca, nil
	}
	t.CloseContext = func(hca driver.Handle) error {
		var err error
		if cq, ok := covers.LoadAndDelete(hca); ok {
			err = t.DestroyCQ(cq)
		}
		return errors.Join(err, closeContext(hca))
	}
}

func sendList(wr *driver.SendWR) *[]driver.SGE { return &wr.SGL }
func recvList(wr *driver.RecvWR) *[]driver.SGE { return &wr.SGL }

// mendSiw works around Soft-iWARP and its provider.
func (d *device) mendSiw(t *driver.Table) {
	createQP := t.CreateQP
	createSRQ := t.CreateSRQ
	register := t.RegisterMR
	t.RegisterMR = func(pd driver.Handle, config driver.MRConfig) (driver.MR, error) {
		if config.Kind != driver.MemoryDMABuf && config.IOVA != uint64(uintptr(config.Addr)) {
			return driver.MR{}, fmt.Errorf("siw would ignore the IOVA, and open the region at its real address: %w", errors.ErrUnsupported)
		}
		return register(pd, config)
	}
	t.DrainQP = d.drainSiw
	coverBadOffset(t)
	t.CreateQP = func(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
		qp, err := createQP(pd, config)
		qp.PostSend = withSoundLists(inOrder(qp.PostSend), sendList)
		if qp.PostRecv != nil {
			qp.PostRecv = withSoundLists(qp.PostRecv, recvList)
		}
		return qp, err
	}
	t.CreateSRQ = func(pd driver.Handle, config driver.SRQConfig) (driver.SRQ, error) {
		srq, err := createSRQ(pd, config)
		srq.PostRecv = withSoundLists(srq.PostRecv, recvList)
		return srq, err
	}
}
