//go:build ibverbs && linux && cgo

package ibverbs

import (
	"errors"
	"os"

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
}

// probe finds the abilities by making one of each object. What fails for want
// of resources counts as there, so that the application meets that error, which
// has the remedy, and not "unsupported".
func (h *hca) probe() abilities {
	const qps = driver.FeatureRC | driver.FeatureUC | driver.FeatureUD
	found := abilities{features: qps | driver.FeatureRegister, windows: h.Attr.MaxMW > 0}
	h.Attr.Features = qps | driver.FeatureDMABuf // or the checks would refuse the attempts
	works := func(object driver.Handle, err error) bool {
		if err == nil {
			_ = destroy(object) // closing the context frees it in any case
		}
		return !errors.Is(err, errors.ErrUnsupported) && (errors.Is(err, driver.ErrLimit) || !errors.Is(err, driver.ErrInvalid))
	}
	found.xrc = h.Attr.Caps&driver.DeviceExtendedRC != 0 && works(h.openDomain(xrc.DomainConfig{}))

	handle, err := h.allocPD()
	if err != nil {
		return found
	}
	defer works(handle, nil)
	pd := handle.(*protectionDomain)
	mw, err := pd.allocMW(driver.MWType2)
	if found.windows = works(mw.Handle, err); !found.windows {
		mw, err = pd.allocMW(driver.MWType1)
		found.windows = works(mw.Handle, err)
	}
	// A provider that has dma-buf complains of the descriptor.
	if _, err := pd.registerMR(driver.MRConfig{Kind: driver.MemoryDMABuf, FD: -1, Length: uint64(os.Getpagesize())}); errors.Is(err, driver.ErrInvalid) {
		found.features |= driver.FeatureDMABuf
	}

	cq, err := h.createCQ(driver.CQConfig{Depth: 1})
	if err != nil {
		return found
	}
	defer works(cq.Handle, nil)
	if _, err := cq.Handle.(*completionQueue).resize(2 * cq.Depth); !errors.Is(err, errors.ErrUnsupported) {
		found.features |= driver.FeatureResizeCQ
	}
	try := func(kind driver.QPType, inline int) (driver.Handle, error) {
		size := driver.QPCap{SendDepth: 1, RecvDepth: 1, SendSGE: 1, RecvSGE: 1, Inline: inline}
		qp, err := h.createQP(pd, nil, driver.QPConfig{Type: kind, SendCQ: cq.Handle, RecvCQ: cq.Handle, Cap: size}, false)
		return qp.Handle, err
	}
	found.inline = 512
	for _, qp := range []struct {
		kind    driver.QPType
		feature driver.Features
	}{{driver.RC, driver.FeatureRC}, {driver.UC, driver.FeatureUC}, {driver.UD, driver.FeatureUD}} {
		if !works(try(qp.kind, 0)) {
			found.features &^= qp.feature
			continue
		}
		for ; found.inline > 0; found.inline /= 2 {
			if handle, err := try(qp.kind, found.inline); works(handle, err) && err == nil {
				break
			}
		}
	}
	return found
}

// describe completes a context's attributes.
func (d *device) describe(attr *driver.DeviceAttr) {
	if d.IsRXE() {
		softroce.Describe(attr)
		return
	}
	attr.Features, attr.MaxInline = d.features, d.inline
	if d.NodeType == sysfs.NodeRNIC {
		attr.Features |= driver.FeatureIWARP
	}
	if !d.windows {
		attr.MaxMW = 0
	}
	if !d.xrc {
		attr.Caps &^= driver.DeviceExtendedRC
	}
	attr.Opcodes = driver.Opcodes(driver.OpSend)
	add := func(has bool, ops ...driver.Opcode) {
		if has {
			attr.Opcodes |= driver.Opcodes(ops...)
		}
	}
	connected, immediate := d.features&(driver.FeatureRC|driver.FeatureUC) != 0, d.NodeType != sysfs.NodeRNIC
	add(connected, driver.OpWrite)
	add(immediate, driver.OpSendImm)
	add(connected && immediate, driver.OpWriteImm)
	add(attr.MaxInitiatorDepth > 0, driver.OpRead)
	add(attr.Atomics != driver.AtomicNone, driver.OpCompareSwap, driver.OpFetchAdd)
	add(attr.MaxMW > 0, driver.OpBindMW)
	add(attr.MaxMW > 0 && attr.Caps&(driver.DeviceMemoryWindowType2A|driver.DeviceMemoryWindowType2B) != 0, driver.OpLocalInv, driver.OpSendInv)
}
