package kernel

import (
	"errors"
	"fmt"

	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/internal/kernel/uverbs"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/kernel/uverbs/softroce"
)

// Driver lists and opens the kernel's rdma_rxe devices.
var Driver = &uverbs.Driver{
	Name:        "rxe",
	Description: "Soft-RoCE in the kernel",
	Rank:        uverbs.RankSoft,
	ID:          abi.DriverRXE,
	MinABI:      1, // the same as 2 on 64-bit machines
	MaxABI:      2,
	Match:       sysfs.Device.IsRXE,
	Adapt:       softroce.Mend,
	Open: func(c *uverbs.Context) (uverbs.Hooks, error) {
		hooks := uverbs.Hooks{Describe: softroce.Describe, CreateCQ: createCQ, CreateQP: createQP, CreateSRQ: createSRQ, CreateAH: createAH}
		return hooks, c.Create(uverbs.UData{})
	},
}

// ahNumber is how a request names an address handle.
type ahNumber uint32

func createAH(ah *uverbs.AH) error {
	var resp createAHResp
	if err := ah.Create(uverbs.UData{Out: abi.Bytes(&resp)}); err != nil {
		return err
	}
	if resp.ahNum == 0 {
		return fmt.Errorf("address handles on rdma_rxe need Linux 5.16 or later: %w", errors.ErrUnsupported)
	}
	ah.Private = ahNumber(resp.ahNum)
	return nil
}
