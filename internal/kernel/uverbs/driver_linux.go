package uverbs

import (
	"context"
	"errors"
	"fmt"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// The ranks of kernel devices. Any adapter comes before Soft-RoCE. For one
// device, a native driver that has run on the real thing comes before
// libibverbs, and one that has not comes after.
const (
	RankNative      = 50
	RankLibibverbs  = 40
	RankUnproven    = 30
	RankSoft        = 20
	RankSoftViaLibs = 10
)

// Driver describes a native driver of one kind of kernel device.
type Driver struct {
	Name        string // in the registry
	Description string // of its devices
	Rank        int
	ID          uint32 // the kernel's RDMA_DRIVER_ number
	// MinABI and MaxABI bound the versions of the private commands that it speaks.
	MinABI, MaxABI int
	// XRC offers that interface on devices that have the capability.
	XRC   bool
	Match func(sysfs.Device) bool
	// Open sets up a context. It must call c.Create before any other method of c.
	Open func(c *Context) (Hooks, error)
	// Adapt, if set, may change the verbs table of each device before it is offered.
	Adapt func(*driver.Table, sysfs.Device)
}

// Hooks is a driver's part of one context. They are called concurrently.
type Hooks struct {
	// Describe completes what the kernel says of the device, once. It sets
	// Features, Opcodes and MaxInline, and clears what the driver cannot serve.
	Describe func(attr *driver.DeviceAttr)
	CreateCQ func(cq *CQ) error
	// CreateQP also gets both types of XRC QP.
	CreateQP func(qp *QP) error
	// CreateSRQ also gets XRC SRQs. If it is nil, the device has no SRQs.
	CreateSRQ func(srq *SRQ) error

	// Without these three, the object is created with no private bytes.
	AllocPD  func(pd *PD) error
	AllocMW  func(mw *MW) error
	CreateAH func(ah *AH) error

	// CheckMR, if set, may refuse a region or change it before it is registered.
	CheckMR func(config *driver.MRConfig) error

	// Close, if set, runs before the context is closed.
	Close func()
}

// Registration returns the driver as the registry takes it.
func (d *Driver) Registration() registry.Driver {
	return registry.Driver{Name: d.Name, Devices: d.Devices, Open: d.OpenDevice}
}

func (d *Driver) matching() ([]sysfs.Device, error) {
	all, err := sysfs.Devices(sysfs.Root())
	var ours []sysfs.Device
	for _, dev := range all {
		if d.Match(dev) {
			ours = append(ours, dev)
		}
	}
	return ours, err
}

func (d *Driver) info(dev sysfs.Device) registry.Info {
	return registry.Info{Name: dev.Name, Description: d.Description, Hardware: true, Rank: d.Rank}
}

// Devices lists the kernel's devices that match.
func (d *Driver) Devices(context.Context) ([]registry.Info, error) {
	devices, err := d.matching()
	infos := make([]registry.Info, len(devices))
	for i, dev := range devices {
		infos[i] = d.info(dev)
	}
	return infos, err
}

// OpenDevice opens the device of that name, or the first if the name is empty.
func (d *Driver) OpenDevice(ctx context.Context, spec string) (*registry.Device, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	devices, err := d.matching()
	if err != nil {
		return nil, err
	}
	found, err := Choose(devices, spec)
	if err != nil {
		return nil, err
	}
	if err := d.checkABI(found); err != nil {
		return nil, err
	}
	dev, err := NewDevice(found)
	if err != nil {
		return nil, err
	}
	// A first context shows now whether the device works, and what it offers.
	probe, err := d.openContext(dev)
	if err != nil {
		return nil, err
	}
	offers := []iface.Offer{driver.Def.Offer(iface.V(1, 0), d.table(dev, probe))}
	if d.XRC && probe.Attr.Caps&driver.DeviceExtendedRC != 0 {
		offers = append(offers, xrc.Def.Offer(iface.V(1, 0), xrcTable()))
	}
	if err := probe.close(); err != nil {
		return nil, err
	}
	return dev.Publish(d.info(found), offers...), nil
}

// Choose returns the device that a registry spec names, or the first if it names none.
func Choose(devices []sysfs.Device, spec string) (sysfs.Device, error) {
	name, _, err := registry.ParseSpec(spec)
	if err != nil {
		return sysfs.Device{}, err
	}
	for _, dev := range devices {
		if name == "" || dev.Name == name {
			return dev, nil
		}
	}
	if name == "" {
		return sysfs.Device{}, fmt.Errorf("%w: the kernel has none for this driver; see `verbena doctor`", registry.ErrNoDevice)
	}
	return sysfs.Device{}, fmt.Errorf("%w: the kernel has no %q for this driver; see `verbena doctor`", registry.ErrNoDevice, name)
}

func (d *Driver) checkABI(dev sysfs.Device) error {
	switch core := sysfs.CoreABIVersion(dev.Root()); {
	case dev.Uverbs == "":
		return fmt.Errorf("%s has no uverbs node; run `modprobe ib_uverbs`", dev.Name)
	case core != abi.Version:
		return fmt.Errorf("the kernel's uverbs ABI is version %d, and %d is needed: %w", core, abi.Version, errors.ErrUnsupported)
	case dev.ABIVersion < d.MinABI || dev.ABIVersion > d.MaxABI:
		return fmt.Errorf("the kernel's driver of %s has ABI version %d, and this one speaks %d to %d; try ibverbs:%[1]s: %[5]w",
			dev.Name, dev.ABIVersion, d.MinABI, d.MaxABI, errors.ErrUnsupported)
	}
	return nil
}
