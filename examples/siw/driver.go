// Package siw drives the kernel's Soft-iWARP. It is an example of a driver that is
// made from package uverbs, outside Verbena's module. Importing it registers the
// driver "siw":
//
//	import _ "example.com/siw"
//
//	dev, err := registry.Open(ctx, "siw:siw0")
package siw

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
)

var kernel = &uverbs.Driver{
	Name:        "siw",
	Description: "Soft-iWARP in the kernel",
	Rank:        uverbs.RankSoft,
	ID:          18, // RDMA_DRIVER_SIW
	MinABI:      1,
	MaxABI:      1,
	Verbs:       iface.V(1, 1),
	Open:        open,
	Adapt:       adapt,
}

func init() { registry.Register(kernel.Registration()) }

// hca is the driver's part of a context.
type hca struct {
	// faults counts the failed completions that were polled. Each is a sign that
	// some QP has failed.
	faults atomic.Uint32
}

func open(c *uverbs.Context) (uverbs.Hooks, error) {
	if err := c.Create(uverbs.UData{Out: uverbs.Bytes(&contextResp{})}); err != nil {
		return uverbs.Hooks{}, err
	}
	h := new(hca)
	return uverbs.Hooks{
		Describe: describe, RegisterMR: registerMR,
		CreateCQ: h.createCQ, CreateQP: h.createQP, CreateSRQ: createSRQ,
	}, nil
}

// describe leaves out OpSendInv, because the kernel does not tell a program which
// of its keys was invalidated.
func describe(attr *driver.DeviceAttr) {
	attr.Features = driver.FeatureRC | driver.FeatureRegister
	attr.Opcodes = driver.Opcodes(driver.OpSend, driver.OpWrite, driver.OpRead)
	attr.MaxInline = maxInline
}

func registerMR(mr *uverbs.MR) error {
	// The kernel would accept another, and go on using the address.
	if mr.Config.IOVA != uint64(uintptr(mr.Config.Addr)) {
		return fmt.Errorf("an IOVA other than the memory's own address: %w", errors.ErrUnsupported)
	}
	return mr.Create(uverbs.UData{In: uverbs.Bytes(&regMRCmd{}), Out: uverbs.Bytes(&regMRResp{})})
}

// adapt adds a call that the kit leaves out. Without it a drain would wait for an
// event that siw never raises, if the QP has an SRQ.
func adapt(t *driver.Table, _ uverbs.Device) {
	// The move to ERR, which comes first, has completed every request.
	t.DrainQP = func(context.Context, driver.Handle) error { return nil }
}
