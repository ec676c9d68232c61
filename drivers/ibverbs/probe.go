//go:build ibverbs && linux && cgo

package ibverbs

import (
	"errors"
	"os"
	"unsafe"

	"github.com/verbena/verbena/drivers/internal/softroce"
	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// abilities is what libibverbs has no query for.
type abilities struct {
	features     driver.Features
	inline       int
	windows, xrc bool
	atomicWrite  bool
}

// largestInline is where the search for the inline size starts.
const largestInline = 512

// probe finds the abilities by making and destroying one of each object, in a
// context of its own. It posts nothing, changes no object, and asks for nothing that
// the provider is known to lack, since the ways out of a refusal are little tested.
func (h *hca) probe() abilities {
	types := allQPTypes &^ h.lacks
	if h.NodeType == sysfs.NodeRNIC {
		types = driver.FeatureRC
	}
	found := abilities{features: types | driver.FeatureRegister, windows: h.Attr.MaxMW > 0 && !h.onlyTransfers}
	h.Attr.Features = types | driver.FeatureDMABuf // or the checks would refuse the attempts
	found.xrc = h.Attr.Caps&driver.DeviceExtendedRC != 0 && exists(h.openDomain(xrc.DomainConfig{}))

	handle, err := h.allocPD()
	if err != nil {
		return found
	}
	defer exists(handle, nil)
	pd := handle.(*protectionDomain)
	found.windows = found.windows && (pd.hasWindow(driver.MWType2) || pd.hasWindow(driver.MWType1))
	// A provider that has dma-buf complains of the descriptor.
	_, err = pd.registerMR(driver.MRConfig{Kind: driver.MemoryDMABuf, FD: -1, Length: uint64(os.Getpagesize())})
	if errors.Is(err, driver.ErrInvalid) {
		found.features |= driver.FeatureDMABuf
	}
	// A provider that copies receives needs regions that stay as they are.
	if h.receivable == nil && pd.canReregister() {
		found.features |= driver.FeatureReregister
	}

	cq, err := h.createCQ(driver.CQConfig{Depth: 1})
	if err != nil {
		return found
	}
	defer exists(cq.Handle, nil)
	if h.resizes && cq.Handle.(*completionQueue).canResize() {
		found.features |= driver.FeatureResizeCQ
	}
	pd.probeQPs(cq.Handle, &found)
	return found
}

// exists destroys what a probe has made, and reports whether the device has such
// objects. What fails for want of resources counts as there, so that the application
// meets that error, which has the remedy, and not "unsupported".
func exists(object driver.Handle, err error) bool {
	if err == nil {
		_ = destroy(object) // closing the context frees it in any case
	}
	return !errors.Is(err, errors.ErrUnsupported) && (errors.Is(err, driver.ErrLimit) || !errors.Is(err, driver.ErrInvalid))
}

func (p *protectionDomain) hasWindow(kind driver.MWType) bool {
	mw, err := p.allocMW(kind)
	return exists(mw.Handle, err)
}

// canReregister asks for the rights that a region was made with.
func (p *protectionDomain) canReregister() bool {
	addr := unsafe.Pointer(&probeMemory) // a variable of the package does not move
	mr, err := p.registerMR(driver.MRConfig{Addr: addr, Length: 1, IOVA: uint64(uintptr(addr)), FD: -1, Access: driver.LocalWrite})
	if err != nil {
		return false
	}
	defer exists(mr.Handle, nil)
	_, err = mr.Handle.(*region).reregister(driver.MRChange{PD: p, Access: driver.LocalWrite})
	return err == nil
}

var probeMemory byte

// canResize asks for the depth that the CQ was made with, which leaves it as it
// is. Of the providers that can resize, irdma cannot on every adapter.
func (q *completionQueue) canResize() bool {
	_, err := q.resize(1)
	return !errors.Is(err, errors.ErrUnsupported)
}

// probeQPs finds the QP types, the inline size that all of them have, and atomic write.
func (p *protectionDomain) probeQPs(cq driver.Handle, found *abilities) {
	try := func(kind driver.QPType, inline int) (driver.QP, error) {
		size := driver.QPCap{SendDepth: 1, RecvDepth: 1, SendSGE: 1, RecvSGE: 1, Inline: inline}
		return p.createQP(p, nil, driver.QPConfig{Type: kind, SendCQ: cq, RecvCQ: cq, Cap: size}, false)
	}
	grants := func(kind driver.QPType, inline int) bool {
		qp, err := try(kind, inline)
		return exists(qp.Handle, err) && err == nil && qp.Cap.Inline >= inline
	}
	found.inline = largestInline
	for _, each := range []struct {
		kind    driver.QPType
		feature driver.Features
	}{{driver.RC, driver.FeatureRC}, {driver.UC, driver.FeatureUC}, {driver.UD, driver.FeatureUD}} {
		qp, err := try(each.kind, 0)
		if !exists(qp.Handle, err) {
			found.features &^= each.feature
			continue
		}
		for found.inline > 0 && !grants(each.kind, found.inline) {
			found.inline /= 2
		}
	}
	if p.Attr.Caps&driver.DeviceAtomicWrite != 0 {
		// That is the kernel's word. A provider may lack the call, and still make a QP that asks for it.
		p.Attr.Opcodes = driver.Opcodes(driver.OpAtomicWrite)
		qp, err := try(driver.RC, 0)
		if err == nil {
			found.atomicWrite = qp.Handle.(*queuePair).hasAtomicWrite()
			exists(qp.Handle, nil)
		}
	}
}

// describe completes a context's attributes.
func (d *device) describe(attr *driver.DeviceAttr) {
	if d.IsRXE() {
		softroce.Describe(attr)
		attr.Features &^= driver.FeatureReregister &^ d.features
	} else {
		d.describeAdapter(attr)
	}
	attr.Opcodes &^= driver.Opcodes(driver.OpAtomicWrite)
	if d.atomicWrite {
		attr.Opcodes |= driver.Opcodes(driver.OpAtomicWrite)
	}
}

func (d *device) describeAdapter(attr *driver.DeviceAttr) {
	const type2 = driver.DeviceMemoryWindowType2A | driver.DeviceMemoryWindowType2B
	attr.Features, attr.MaxInline = d.features, d.inline
	if d.NodeType == sysfs.NodeRNIC {
		attr.Features |= driver.FeatureIWARP
	}
	if !d.windows {
		attr.MaxMW = 0
		attr.Caps &^= driver.DeviceMemoryWindow | type2
	}
	if !d.xrc {
		attr.Caps &^= driver.DeviceExtendedRC
	}
	if d.onlyTransfers {
		attr.Atomics = driver.AtomicNone
	}
	attr.Opcodes = driver.Opcodes(driver.OpSend)
	add := func(has bool, ops ...driver.Opcode) {
		if has {
			attr.Opcodes |= driver.Opcodes(ops...)
		}
	}
	reliable := d.features&driver.FeatureRC != 0
	connected := reliable || d.features&driver.FeatureUC != 0
	immediate := d.NodeType != sysfs.NodeRNIC
	add(connected, driver.OpWrite)
	add(immediate, driver.OpSendImm)
	add(connected && immediate, driver.OpWriteImm)
	add(reliable && attr.MaxInitiatorDepth > 0, driver.OpRead)
	add(reliable && attr.Atomics != driver.AtomicNone, driver.OpCompareSwap, driver.OpFetchAdd)
	add(attr.MaxMW > 0, driver.OpBindMW)
	add(attr.Caps&type2 != 0, driver.OpLocalInv, driver.OpSendInv)
}
