package kernel

import (
	"errors"
	"fmt"

	"github.com/verbena/verbena/drivers/internal/softroce"
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

const driverID = 14 // RDMA_DRIVER_RXE

// Driver lists and opens the kernel's rdma_rxe devices.
var Driver = (&uverbs.Driver{
	Name:        "rxe",
	Description: "Soft-RoCE in the kernel",
	Rank:        uverbs.RankSoft,
	ID:          driverID,
	MinABI:      1, // the same as 2 on 64-bit machines
	MaxABI:      2,
	Verbs:       iface.V(1, 1),
	Adapt:       func(t *driver.Table, d uverbs.Device) { softroce.Mend(t, d) },
	Open: func(c *uverbs.Context) (uverbs.Hooks, error) {
		hooks := uverbs.Hooks{Describe: describe, CreateCQ: createCQ, CreateQP: createQP, CreateSRQ: createSRQ, CreateAH: createAH}
		return hooks, c.Create(uverbs.UData{})
	},
}).Registration()

func describe(attr *driver.DeviceAttr) {
	softroce.Describe(attr)
	if attr.Caps&driver.DeviceAtomicWrite != 0 { // from Linux 6.2 on
		attr.Opcodes |= driver.Opcodes(driver.OpAtomicWrite)
	}
}

// ahNumber is how a request names an address handle.
type ahNumber uint32

func createAH(ah *uverbs.AH) error {
	var resp createAHResp
	if err := ah.Create(uverbs.UData{Out: uverbs.Bytes(&resp)}); err != nil {
		return err
	}
	if resp.ahNum == 0 {
		return fmt.Errorf("address handles on rdma_rxe need Linux 5.16 or later: %w", errors.ErrUnsupported)
	}
	ah.Private = ahNumber(resp.ahNum)
	return nil
}
