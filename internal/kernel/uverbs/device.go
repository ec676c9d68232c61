package uverbs

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/registry"
)

// Device is an open kernel device, whichever driver serves it. It notices when
// the device is removed.
type Device struct {
	sysfs.Device
	identity fs.FileInfo // of UverbsPath, whose name the next device may get; nil if the kernel has no such device

	gone    atomic.Bool
	removed chan struct{}

	mu        sync.Mutex
	set       *iface.Set
	onRemoval map[*func()]struct{}
}

const watchInterval = 100 * time.Millisecond

// NewDevice returns a device that holds nothing until it is published.
func NewDevice(dev sysfs.Device) (*Device, error) {
	d := &Device{Device: dev, removed: make(chan struct{}), onRemoval: map[*func()]struct{}{}}
	if dev.UverbsPath == "" {
		return d, nil
	}
	var err error
	d.identity, err = os.Stat(dev.UverbsPath)
	if err != nil {
		return nil, err
	}
	return d, nil
}

// Publish returns the device with these offers and those that all kernel
// devices have, and watches it until its last reference is released.
func (d *Device) Publish(info registry.Info, offers ...iface.Offer) *registry.Device {
	if d.identity == nil {
		set := iface.NewSet(func() {}, offers...)
		return registry.NewDevice(info, set, set)
	}
	for _, extension := range extensions {
		if offer, ok := extension(d.Device, d.removed); ok {
			offers = append(offers, offer)
		}
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	set := iface.NewSet(func() { close(stop); <-stopped }, offers...)
	d.mu.Lock()
	d.set = set
	d.mu.Unlock()
	go func() {
		defer close(stopped)
		tick := time.NewTicker(watchInterval)
		defer tick.Stop()
		for !d.Check() {
			select {
			case <-stop:
				return
			case <-tick.C:
			}
		}
	}()
	return registry.NewDevice(info, set, set)
}

// Gone reports whether the device is known to be removed. It is one load.
func (d *Device) Gone() bool { return d.gone.Load() }

// Check looks whether the device has been removed, and acts on it if so.
func (d *Device) Check() (gone bool) {
	if d.Gone() || d.identity == nil {
		return d.Gone()
	}
	// The kernel takes the uverbs node out of sysfs before it does anything to its users.
	now, err := os.Stat(d.UverbsPath)
	if err == nil && os.SameFile(now, d.identity) || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.gone.Load() {
		if d.set != nil {
			d.set.Remove()
		}
		d.gone.Store(true)
		close(d.removed)
		for fn := range d.onRemoval {
			(*fn)()
		}
	}
	return true
}

// OnRemoval has fn called once if the device is removed, at once if it has
// been. After cancel has returned, fn is not running and will not run.
func (d *Device) OnRemoval(fn func()) (cancel func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.Gone() {
		fn()
	}
	d.onRemoval[&fn] = struct{}{}
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.onRemoval, &fn)
	}
}
