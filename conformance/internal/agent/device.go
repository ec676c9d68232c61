// Package agent gives cases a device's tables, whether the device is in this
// process ([Direct]) or on another host ([Dial]), and is the other host's half
// of that ([Agent]). A case is therefore written once, against the tables, and
// either of its ends can be anywhere.
package agent

import (
	"errors"
	"unsafe"

	cmdriver "github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/shmem"
	"github.com/verbena/verbena/verbs/driver"
	xrcdriver "github.com/verbena/verbena/xrc/driver"
)

// Device is the tables of a device, and a way to the memory beside it.
type Device struct {
	Verbs    *driver.Table
	XRC      *xrcdriver.Table // nil if a device in this process has none
	CM       *cmdriver.Table  // nil if the device has none, or is on another host
	Acceptor Acceptor
	// Alloc registers size bytes of new shared memory.
	Alloc   func(pd driver.Handle, size int, access driver.Access) (*Memory, error)
	Release func()
}

// Slack is the number of bytes after a region that are mapped but not
// registered. A device that writes past the end shows there.
const Slack = 64

// Memory is a region and its bytes, which outlast its deregistration.
type Memory struct {
	driver.MR
	Addr  uint64
	Read  func(offset, length int) ([]byte, error)
	Write func(offset int, data []byte) error
	Free  func()
}

// Direct returns the tables of a device in this process.
func Direct(provider iface.Provider) (*Device, error) {
	verbs, err := iface.Query(provider, driver.Def, iface.V(1, 0))
	if err != nil {
		return nil, err
	}
	d := &Device{Verbs: verbs.Table, Release: verbs.Release}
	d.Alloc = d.allocShared
	d.Acceptor = d.acceptor()
	d.XRC, err = optional(d, provider, xrcdriver.Def)
	if err == nil {
		d.CM, err = optional(d, provider, cmdriver.Def)
	}
	if err != nil {
		d.Release()
		return nil, err
	}
	return d, nil
}

// optional returns the table of an interface, which d then holds, or nil if the device
// has none.
func optional[T any](d *Device, provider iface.Provider, def iface.Def[T]) (*T, error) {
	ref, err := iface.Query(provider, def, iface.V(1, 0))
	if errors.Is(err, iface.ErrNoInterface) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	releaseOthers := d.Release
	d.Release = func() {
		ref.Release()
		releaseOthers()
	}
	return ref.Table, nil
}

func (d *Device) allocShared(pd driver.Handle, size int, access driver.Access) (*Memory, error) {
	mem, fd, err := shmem.New("verbena-conformance", size+Slack)
	if err != nil {
		return nil, err
	}
	defer shmem.CloseFD(fd)
	config := Describe(driver.MemoryShared, mem[:size], access)
	config.FD = fd
	mr, err := d.Verbs.RegisterMR(pd, config)
	if err != nil {
		shmem.Unmap(mem)
		return nil, err
	}
	return Wrap(mr, config.IOVA, mem, func() { shmem.Unmap(mem) }), nil
}

// Describe returns the registration of mem at its own address. mem must not move.
func Describe(kind driver.MemoryKind, mem []byte, access driver.Access) driver.MRConfig {
	addr := unsafe.Pointer(unsafe.SliceData(mem))
	return driver.MRConfig{Kind: kind, Addr: addr, Length: uint64(len(mem)), IOVA: uint64(uintptr(addr)), FD: -1, Access: access}
}

// Wrap returns the Memory of a region of this process.
func Wrap(mr driver.MR, addr uint64, mem []byte, free func()) *Memory {
	return &Memory{
		MR: mr, Addr: addr, Free: free,
		Read: func(offset, length int) ([]byte, error) {
			return append([]byte(nil), mem[offset:offset+length]...), nil
		},
		Write: func(offset int, data []byte) error {
			copy(mem[offset:], data)
			return nil
		},
	}
}
