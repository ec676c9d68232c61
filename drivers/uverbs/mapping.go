package uverbs

import (
	"errors"
	"fmt"
	"syscall"
	"unsafe"

	core "github.com/verbena/verbena/internal/kernel/uverbs"
)

// Prot says what may be done with a mapping.
type Prot int

// The rights to a mapping. Many kernel drivers map registers only for Write.
const (
	Read  Prot = 1
	Write Prot = 2
)

type mapping struct {
	size     int
	ofDevice bool
}

// Map maps size bytes of the device at an offset that the kernel has named: a
// ring that the kernel has made, or a page of doorbells. When the device is
// removed, zeroed memory takes its place.
func (c *Context) Map(offset uint64, size int, prot Prot) ([]byte, error) {
	// The lock keeps detach from missing the new mapping.
	c.fdLock.RLock()
	addr, err := core.MapDevice(c.fd, offset, size, int(prot))
	if err == nil {
		defer c.fdLock.RUnlock()
		return c.keep(addr, mapping{size, true}), nil
	}
	c.fdLock.RUnlock()
	return nil, c.mapError(err, size)
}

// Alloc returns zeroed, page-aligned memory outside the Go heap, for a ring
// that the kernel will pin.
func (c *Context) Alloc(size int) ([]byte, error) {
	addr, err := core.MapZeros(size)
	if err != nil {
		return nil, c.mapError(err, size)
	}
	return c.keep(addr, mapping{size, false}), nil
}

func (c *Context) keep(addr unsafe.Pointer, m mapping) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mappings[(*byte)(addr)] = m
	return unsafe.Slice((*byte)(addr), m.size) // mapped until Unmap
}

// mapError may notice a removal, so the caller holds no lock of the context.
func (c *Context) mapError(err error, size int) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("map %d bytes: %w", size, c.dev.Error(errno))
	}
	return err
}

// Unmap gives back what Map or Alloc returned, and ignores nil. Closing the
// context unmaps what is left.
func (c *Context) Unmap(mem []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unmap(unsafe.SliceData(mem))
}

func (c *Context) unmap(addr *byte) {
	if m, ok := c.mappings[addr]; ok {
		delete(c.mappings, addr)
		core.Unmap(unsafe.Pointer(addr), m.size)
	}
}
