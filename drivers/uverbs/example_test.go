//go:build amd64 || arm64

package uverbs_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/drivers/uverbs/mmio"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
)

// adapter is the driver's part of a context, on a card that is made up.
type adapter struct{ doorbell *uint32 }

func open(c *uverbs.Context) (uverbs.Hooks, error) {
	var resp struct{ doorbellOffset uint64 }
	if err := c.Create(uverbs.UData{Out: uverbs.Bytes(&resp)}); err != nil {
		return uverbs.Hooks{}, err
	}
	page, err := c.Map(resp.doorbellOffset, os.Getpagesize(), uverbs.Write)
	if err != nil {
		return uverbs.Hooks{}, err
	}
	a := &adapter{doorbell: (*uint32)(unsafe.Pointer(&page[0]))} // the start of a page
	return uverbs.Hooks{Describe: describe, CreateCQ: a.createCQ}, nil
}

func describe(attr *driver.DeviceAttr) {
	attr.Features = driver.FeatureRC | driver.FeatureRegister
	attr.Opcodes = driver.Opcodes(driver.OpSend, driver.OpWrite)
}

func (a *adapter) createCQ(cq *uverbs.CQ) error {
	const entrySize = 64
	ring, err := cq.Context.Alloc(cq.Config.Depth * entrySize)
	if err != nil {
		return err
	}
	cq.Release = func() { cq.Context.Unmap(ring) }

	cmd := struct{ ring uint64 }{uverbs.Addr(ring)}
	var resp struct{ number, _ uint32 }
	if err := cq.Create(uverbs.UData{In: uverbs.Bytes(&cmd), Out: uverbs.Bytes(&resp), Pinned: len(ring)}); err != nil {
		return err
	}
	cq.Arm = func(bool) error {
		mmio.Store32(a.doorbell, resp.number)
		return nil
	}
	// A whole driver goes on to set cq.Poll, which reads the ring.
	return nil
}

// This is the start of a driver for a PCI card, whose rings are in the program's
// memory and whose doorbell is a register.
func Example() {
	acme := &uverbs.Driver{
		Name: "acme", Description: "Acme adapter", Rank: uverbs.RankUnproven,
		ID: 99, MinABI: 1, MaxABI: 1, Verbs: iface.V(1, 1),
		Match: func(d uverbs.Device) bool { return d.PCIVendor == 0xac3e },
		Open:  open,
	}
	// A driver's package would pass this to registry.Register, in init.
	_, err := acme.Registration().Open(context.Background(), "")
	fmt.Println("no such card here:", errors.Is(err, registry.ErrNoDevice))
	// Output: no such card here: true
}
