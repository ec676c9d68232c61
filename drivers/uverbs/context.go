package uverbs

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/sysfs"
	core "github.com/verbena/verbena/internal/kernel/uverbs"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

// Context is one open descriptor of a device's uverbs node.
type Context struct {
	_      struct{}
	Device Device
	// Private is the driver's.
	Private any

	dev          *core.Device
	limits       core.Limits // from Create on
	driverID     uint32
	blockSignals bool
	hooks        Hooks
	async        *core.EventFile
	unwatch      func()

	fdLock sync.RWMutex // held for reading while fd is in use
	fd     int          // -1 once the context has let go of the device

	mu       sync.Mutex // taken after fdLock
	channels map[*core.EventFile]struct{}
	mappings map[*byte]mapping
}

func (d *Driver) openContext(dev *core.Device) (*Context, error) {
	if dev.Check() {
		return nil, iface.ErrRemoved
	}
	fd, err := dev.OpenNode()
	if err != nil {
		return nil, err
	}
	c := &Context{Device: newDevice(dev.Device), dev: dev, driverID: d.ID, fd: fd, channels: map[*core.EventFile]struct{}{}, mappings: map[*byte]mapping{}}
	c.blockSignals = d.BlockSignals
	c.unwatch = dev.OnRemoval(c.detach)
	c.hooks, err = d.Open(c)
	if err != nil {
		c.hooks = Hooks{}
		return nil, errors.Join(fmt.Errorf("open a context on %s: %w", dev.Name, err), c.close())
	}
	if err := c.checkSetUp(); err != nil {
		return nil, errors.Join(fmt.Errorf("driver %s: %w", d.Name, err), c.close())
	}
	d.describe(c)
	return c, nil
}

// describe has the driver complete the attributes, and makes them agree with its hooks.
func (d *Driver) describe(c *Context) {
	attr := &c.limits.Attr
	c.hooks.Describe(attr)
	if c.dev.NodeType == sysfs.NodeRNIC {
		attr.Features |= driver.FeatureIWARP
	}
	if attr.Features&driver.FeatureReregister != 0 && !c.canReregister() {
		attr.Features &^= driver.FeatureReregister
	}
	if c.hooks.CreateSRQ == nil {
		attr.MaxSRQ = 0
		attr.MaxSRQDepth, attr.MaxSRQSGE = 0, 0
	}
	if !d.XRC {
		attr.Caps &^= driver.DeviceExtendedRC
		attr.OnDemand.XRC = 0
	}
}

// checkSetUp finds what a driver's Open has left out.
func (c *Context) checkSetUp() error {
	switch {
	case c.async == nil:
		return errors.New("its Open has not called Context.Create")
	case c.hooks.Describe == nil:
		return errors.New("its hooks lack Describe")
	}
	return nil
}

// Create makes the kernel's context, and reads the attributes of the device
// and its ports.
func (c *Context) Create(u UData) error {
	var resp abi.GetContextResp
	if err := c.command(abi.CmdGetContext, Bytes(&abi.GetContext{}), Bytes(&resp), u); err != nil {
		return err
	}
	var err error
	c.async, err = c.adopt(resp.AsyncFD)
	if err != nil {
		return err
	}
	c.limits.Attr, err = c.QueryDevice(UData{})
	if err != nil {
		return err
	}
	c.limits.Attr.CompletionVectors = int(resp.NumCompVectors)
	return c.limits.ReadPorts(c.queryPort)
}

// Gone reports whether the device has been removed. It is cheap enough for the hot
// path. In a zero Context, such as a test of a data path makes, it is false.
func (c *Context) Gone() bool { return c.dev != nil && c.dev.Gone() }

// adopt takes over a descriptor of events that the kernel has just made.
func (c *Context) adopt(fd uint32) (*core.EventFile, error) {
	file, err := c.dev.NewEventFile(int(fd))
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Gone() {
		file.Close()
		return nil, iface.ErrRemoved
	}
	c.channels[file] = struct{}{}
	return file, nil
}

func (c *Context) drop(file *core.EventFile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.channels, file)
	file.Close()
}

// detach lets go of all by which the kernel holds the device for this context.
func (c *Context) detach() {
	c.fdLock.Lock()
	defer c.fdLock.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	for file := range c.channels {
		file.Close()
	}
	for addr, m := range c.mappings {
		if m.ofDevice {
			core.Blank(unsafe.Pointer(addr), m.size)
		}
	}
	_ = core.CloseFD(c.fd) // the descriptor is gone whatever close says
	c.fd = -1
}

func (c *Context) close() error {
	if c.hooks.Close != nil {
		c.hooks.Close()
	}
	c.unwatch()
	c.mu.Lock()
	defer c.mu.Unlock()
	for file := range c.channels {
		file.Close()
	}
	for addr := range c.mappings {
		c.unmap(addr)
	}
	if c.fd < 0 {
		return nil
	}
	return core.CloseFD(c.fd)
}

func (c *Context) nextEvent(ctx context.Context) (driver.Event, error) {
	var desc abi.AsyncEventDesc
	if err := c.async.Read(ctx, Bytes(&desc)); err != nil {
		return driver.Event{}, err
	}
	return c.dev.Event(desc.EventType, desc.Element)
}
