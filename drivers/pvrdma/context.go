//go:build linux && (amd64 || arm64)

package pvrdma

import (
	"errors"
	"fmt"
	"math/bits"
	"unsafe"

	"github.com/verbena/verbena/drivers/pvrdma/internal/device"
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
)

const driverID = 10 // RDMA_DRIVER_VMW_PVRDMA

var kernel = &uverbs.Driver{
	Name: "pvrdma", Description: "VMware paravirtual RDMA adapter", Rank: uverbs.RankNative,
	ID: driverID, MinABI: device.ABIVersion, MaxABI: device.ABIVersion,
	// A signal ends pvrdma_cmd_recv with ETIMEDOUT, while the device carries the command out.
	BlockSignals: true,
	Match:        func(d uverbs.Device) bool { return d.PCIVendor == device.PCIVendor && d.PCIDevice == device.PCIDevice },
	Verbs:        iface.V(1, 1), Open: open,
}

func init() { registry.Register(kernel.Registration()) }

// hca is the driver's part of a context.
type hca struct {
	*uverbs.Context
	// The registers in the UAR page, which can only be written.
	qpDoorbell, cqDoorbell, srqDoorbell *uint32
	qps                                 *qpTable
}

func open(c *uverbs.Context) (uverbs.Hooks, error) {
	if err := c.Create(uverbs.UData{Out: uverbs.Bytes(new(device.ContextResp))}); err != nil {
		return uverbs.Hooks{}, err
	}
	uar, err := c.Map(0, device.PageSize, uverbs.Write)
	if err != nil {
		return uverbs.Hooks{}, fmt.Errorf("map the doorbells: %w", err)
	}
	register := func(offset int) *uint32 { return (*uint32)(unsafe.Pointer(&uar[offset])) } // aligned, and within the page
	h := &hca{
		Context: c, qps: newQPTable(),
		qpDoorbell: register(device.QPDoorbell), cqDoorbell: register(device.CQDoorbell), srqDoorbell: register(device.SRQDoorbell),
	}
	return uverbs.Hooks{
		Describe: describe, AllocPD: allocPD, RegisterMR: registerMR, CreateAH: createAH,
		CreateCQ: h.createCQ, CreateQP: h.createQP, CreateSRQ: h.createSRQ,
	}, nil
}

func describe(a *driver.DeviceAttr) {
	a.Features = driver.FeatureRC | driver.FeatureUD | driver.FeatureRegister | driver.FeatureSQD
	a.Opcodes = driver.Opcodes(driver.OpSend, driver.OpSendImm, driver.OpWrite, driver.OpWriteImm, driver.OpRead)
	if a.Atomics != driver.AtomicNone {
		a.Opcodes |= driver.Opcodes(driver.OpCompareSwap, driver.OpFetchAdd)
	}
	if a.Caps&driver.DeviceMemoryExtensions != 0 {
		a.Opcodes |= driver.Opcodes(driver.OpSendInv, driver.OpLocalInv)
	}
	// The kernel passes on the physical adapter's flags, but has no commands for these.
	a.Caps &^= driver.DeviceResizeQP | driver.DeviceResizeSRQ | driver.DeviceMemoryWindow | driver.DeviceMemoryWindowType2A | driver.DeviceMemoryWindowType2B
	a.MaxMRSize = min(a.MaxMRSize, device.Offset(device.MaxPages, 0))
	if a.TotalResponderResources == 0 { // the kernel does not say
		a.TotalResponderResources = a.MaxQP * a.MaxResponderResources
	}
	// Depths are rounded up to a power of two, which must still be allowed.
	for _, limit := range []*int{&a.MaxCQDepth, &a.MaxQPDepth, &a.MaxSRQDepth} {
		*limit = 1 << bits.Len(uint(*limit)) >> 1
	}
}

// pdHandle is the device's name for a PD.
type pdHandle uint32

func allocPD(pd *uverbs.PD) error {
	var resp device.HandleResp
	err := pd.Create(uverbs.UData{Out: uverbs.Bytes(&resp)})
	pd.Private = pdHandle(resp.Handle)
	return err
}

func registerMR(mr *uverbs.MR) error {
	config := &mr.Config
	addr := uint64(uintptr(config.Addr))
	switch pages := device.Pages(addr, config.Length); {
	case config.IOVA != addr: // the kernel would accept it, and tell the device the address
		return fmt.Errorf("an IOVA other than the memory's own address: %w", errors.ErrUnsupported)
	case config.Access&driver.OnDemand != 0:
		return fmt.Errorf("access %v: %w", driver.OnDemand, errors.ErrUnsupported)
	case pages > device.MaxPages:
		return fmt.Errorf("%w: the region touches %d pages, and the most is %d", driver.ErrLimit, pages, device.MaxPages)
	}
	config.Access = driver.Access(device.Access.ToDevice(config.Access)) // the kernel does not drop hints
	return mr.Create(uverbs.UData{})
}
