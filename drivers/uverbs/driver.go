package uverbs

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/sysfs"
	core "github.com/verbena/verbena/internal/kernel/uverbs"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// The ranks of kernel devices in the registry, where the highest wins. A device
// with no active port comes after all that have one.
const (
	// RankNative is for a driver that has run on its hardware. It comes before libibverbs.
	RankNative = 50
	// RankUnproven is for one that has not. It comes after libibverbs.
	RankUnproven = 30
	// RankSoft is for a device in software. It comes after every adapter.
	RankSoft = 20
)

// Driver describes a driver of one kind of kernel device.
type Driver struct {
	_           struct{}
	Name        string // in the registry
	Description string // of its devices
	Rank        int

	// ID is the kernel's RDMA_DRIVER_ number for these devices.
	ID uint32
	// Match, if set, says which devices the driver serves. Otherwise they are
	// those that have the ID.
	Match func(Device) bool
	// MinABI and MaxABI bound the versions of its own commands that it speaks.
	MinABI, MaxABI int
	// BlockSignals keeps signals from a thread while it is in a command. It is for
	// a kernel driver whose commands fail when one comes, as the Go runtime's do.
	BlockSignals bool

	// Verbs is the version of verbs that the driver was written for.
	Verbs iface.Version
	// XRC offers that interface on devices that have the capability.
	XRC bool
	// Offers, if set, returns a device's further interfaces. Their calls get
	// the handles of verbs objects, which are *Context, *PD, *QP and so on.
	Offers func(Device) []iface.Offer
	// Adapt, if set, may change the verbs table of each device before it is offered.
	Adapt func(*driver.Table, Device)

	// Open sets up a context. It must call c.Create before any other method of c.
	// One context is opened and closed again whenever a device is opened.
	Open func(c *Context) (Hooks, error)
}

// Hooks is a driver's part of one context. They are called concurrently.
type Hooks struct {
	_ struct{}

	// Describe completes what the kernel says of the device, once. It sets
	// Features, Opcodes and MaxInline, and clears what the driver cannot serve.
	// FeatureReregister stays if the kernel has that command, which has no hook.
	Describe func(attr *driver.DeviceAttr)
	CreateCQ func(cq *CQ) error
	// CreateQP also gets both types of XRC QP.
	CreateQP func(qp *QP) error
	// CreateSRQ also gets XRC SRQs. If it is nil, the device has no SRQs.
	CreateSRQ func(srq *SRQ) error

	// Without these four, the object is created with no data of the driver's.
	AllocPD    func(pd *PD) error
	RegisterMR func(mr *MR) error
	AllocMW    func(mw *MW) error
	CreateAH   func(ah *AH) error

	// Close, if set, runs before the context is closed.
	Close func()
}

// Registration returns the driver as the registry takes it.
func (d *Driver) Registration() registry.Driver {
	return registry.Driver{Name: d.Name, Devices: d.devices, Open: d.open}
}

func (d *Driver) matches(dev sysfs.Device) bool {
	if d.Match != nil {
		return d.Match(newDevice(dev))
	}
	id, ok := dev.DriverID()
	return ok && id == d.ID
}

func (d *Driver) matching() ([]sysfs.Device, error) {
	all, err := sysfs.Devices(sysfs.Root())
	var ours []sysfs.Device
	for _, dev := range all {
		if d.matches(dev) {
			ours = append(ours, dev)
		}
	}
	return ours, err
}

func (d *Driver) info(dev sysfs.Device) registry.Info {
	return registry.Info{Name: dev.Name, Description: d.Description, Hardware: true, Rank: core.Rank(dev, d.Rank)}
}

// devices lists the kernel's devices that match.
func (d *Driver) devices(context.Context) ([]registry.Info, error) {
	devices, err := d.matching()
	infos := make([]registry.Info, len(devices))
	for i, dev := range devices {
		infos[i] = d.info(dev)
	}
	return infos, err
}

// open opens the device of that name, or the best if the name is empty.
func (d *Driver) open(ctx context.Context, spec string) (*registry.Device, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("%w: driver %s needs Linux: %w", registry.ErrNoDevice, d.Name, errors.ErrUnsupported)
	}
	if d.Verbs == 0 {
		return nil, fmt.Errorf("driver %s does not say which version of verbs it was written for; set Driver.Verbs", d.Name)
	}
	devices, err := d.matching()
	if err != nil {
		return nil, err
	}
	found, err := core.Choose(devices, spec)
	if err != nil {
		return nil, err
	}
	if err := d.checkABI(found); err != nil {
		return nil, err
	}
	dev, err := core.NewDevice(found)
	if err != nil {
		return nil, err
	}
	// A first context shows now whether the device works, and what it offers.
	probe, err := d.openContext(dev)
	if err != nil {
		return nil, err
	}
	offers := []iface.Offer{driver.Def.Offer(d.Verbs, d.table(dev, probe))}
	if d.XRC && probe.limits.Attr.Caps&driver.DeviceExtendedRC != 0 {
		offers = append(offers, xrc.Def.Offer(iface.V(1, 0), xrcTable()))
	}
	if err := probe.close(); err != nil {
		return nil, err
	}
	if d.Offers != nil {
		offers = append(offers, d.Offers(probe.Device)...)
	}
	return dev.Publish(d.info(found), offers...), nil
}

func (d *Driver) checkABI(dev sysfs.Device) error {
	switch version := sysfs.CoreABIVersion(dev.Root()); {
	case dev.Uverbs == "":
		return fmt.Errorf("%s has no uverbs node; run `modprobe ib_uverbs`", dev.Name)
	case version != abi.Version:
		return fmt.Errorf("the kernel's uverbs ABI is version %d, and %d is needed: %w", version, abi.Version, errors.ErrUnsupported)
	case dev.ABIVersion < d.MinABI || dev.ABIVersion > d.MaxABI:
		return fmt.Errorf("the kernel's driver of %s has ABI version %d, and this one speaks %d to %d; try ibverbs:%[1]s: %[5]w",
			dev.Name, dev.ABIVersion, d.MinABI, d.MaxABI, errors.ErrUnsupported)
	}
	return nil
}
