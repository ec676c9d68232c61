//go:build amd64 || arm64

package mlx

import (
	"errors"
	"fmt"
	"math/bits"

	"github.com/verbena/verbena/drivers/mlx/internal/command"
	"github.com/verbena/verbena/drivers/mlx/internal/queue"
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
)

var kernel = &uverbs.Driver{
	Name: "mlx", Description: "ConnectX (mlx5), native", Rank: uverbs.RankUnproven,
	ID: command.DriverID, MinABI: command.ABIVersion, MaxABI: command.ABIVersion, XRC: true,
	Verbs: iface.V(1, 1), Open: open,
}

func init() { registry.Register(kernel.Registration()) }

// context is the driver's part of one open device.
type context struct {
	*uverbs.Context
	limits    queue.Limits
	owners    queue.Owners
	records   recordPool
	registers registerPool
}

func open(core *uverbs.Context) (uverbs.Hooks, error) {
	// The counts of registers mean nothing with dynamic UARs, but are checked.
	request := command.Context{
		TotalNumBfregs: 16, NumLowLatencyBfregs: 4, MaxCQEVersion: 1,
		LibCaps: command.LibCap4KUAR | command.LibCapDynamicUAR,
	}
	var resp command.ContextResp
	if err := core.Create(uverbs.UData{In: uverbs.Bytes(&request), Out: uverbs.Bytes(&resp)}); err != nil {
		return uverbs.Hooks{}, err
	}
	if lack := lacks(&resp); lack != "" {
		return uverbs.Hooks{}, fmt.Errorf("%s; try ibverbs:%s: %w", lack, core.Device.Name, errors.ErrUnsupported)
	}
	c := &context{
		Context: core,
		limits:  queue.Limits{SendWQE: min(int(resp.MaxSQDescSz), 1024), RecvWQE: int(resp.MaxRQDescSz), SendBlocks: min(int(resp.MaxSendWQEBB), 1<<15)},
		records: recordPool{context: core, stride: min(max(int(resp.CacheLineSize), 64), 256)},
	}
	if err := c.registers.open(core, int(resp.BFRegSize), int(resp.NumUARsPerPage)); err != nil {
		return uverbs.Hooks{}, err
	}
	return uverbs.Hooks{
		Describe: c.describe, AllocPD: allocPD, CreateAH: createAH,
		CreateCQ: c.createCQ, CreateQP: c.createQP, CreateSRQ: c.createSRQ,
	}, nil
}

// lacks returns what the driver needs and the kernel or the device does not have.
func lacks(resp *command.ContextResp) string {
	switch {
	case resp.TotBfregs != 0:
		return "the kernel cannot allocate doorbell pages one by one, as Linux does from 5.7 on"
	case resp.CQEVersion != 1:
		return "the firmware puts no user index in its completions"
	case resp.MaxSQDescSz < 256 || resp.MaxRQDescSz < 32 || bits.OnesCount32(resp.MaxSendWQEBB) != 1:
		return fmt.Sprintf("the device has queues of an unknown shape (WQEs of %d and %d bytes, %d blocks)",
			resp.MaxSQDescSz, resp.MaxRQDescSz, resp.MaxSendWQEBB)
	}
	return ""
}

func (c *context) describe(attr *driver.DeviceAttr) {
	c.limits.Describe(attr)
	// The kernel's driver has no move to SQD.
	attr.Features = driver.FeatureRC | driver.FeatureUC | driver.FeatureUD |
		driver.FeatureRegister | driver.FeatureDMABuf | driver.FeatureResizeCQ | driver.FeatureReregister
	attr.Caps &^= driver.DeviceResizeSRQ | driver.DeviceResizeQP
	attr.Opcodes = driver.Opcodes(driver.OpSend, driver.OpSendImm, driver.OpWrite, driver.OpWriteImm, driver.OpRead)
	if attr.Atomics != driver.AtomicNone {
		attr.Opcodes |= driver.Opcodes(driver.OpCompareSwap, driver.OpFetchAdd)
	}
	if attr.MaxMW > 0 {
		attr.Opcodes |= driver.Opcodes(driver.OpBindMW, driver.OpLocalInv, driver.OpSendInv)
	}
}

func allocPD(pd *uverbs.PD) error {
	return pd.Create(uverbs.UData{Out: uverbs.Bytes(&command.PDResp{})})
}
