package verbs

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"unsafe"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

// MR is a memory region: memory that the device may use.
type MR struct {
	obj        object
	mem        []byte
	addr       uint64
	length     int
	access     Access
	lkey, rkey uint32
	unpin      func() // lets go of a slice of the caller's
}

// Alloc returns a region of size zeroed bytes. They are page-aligned, outside
// the Go heap and shareable, so Alloc works on every driver and is the fastest
// memory on some. Close frees the pages but never reuses their addresses, so a
// stale slice neither faults nor reaches another region.
func (pd *PD) Alloc(size int, access Access) (*MR, error) {
	if err := pd.checkRegion(size, access); err != nil {
		return nil, failed("Alloc", err)
	}
	pool := pd.obj.hca.memory
	block, err := pool.Alloc(size)
	if err != nil {
		return nil, failed("Alloc", fmt.Errorf("%w: %w", ErrLimit, err))
	}
	config := driver.MRConfig{Kind: driver.MemoryShared, IOVA: address(block.Mem), FD: block.FD, Offset: uint64(block.Offset), Access: access}
	mr, err := pd.register(block.Mem[:size:size], size, config, nothing, func() { pool.Free(block) })
	if err != nil {
		pool.Cancel(block)
		return nil, failed("Alloc", err)
	}
	return mr, nil
}

// Register makes a region of buf, which stays pinned and alive until the region
// is closed. A driver in another process cannot reach buf, and refuses.
// Memory that the caller mapped itself must be readable, and writable if access has
// LocalWrite, or the error wraps syscall.EFAULT. Close the region before unmapping it.
//
// Two things need verbs 1.1 and a device that can, as the userspace device does: an
// empty or nil buf, and access ZeroBased for a buf that does not start a page.
func (pd *PD) Register(buf []byte, access Access) (*MR, error) {
	return pd.registerSlice("Register", buf, nil, access)
}

// RegisterAt is Register for a region whose first byte has the address iova in
// requests, which hides the real one from peers. Both must lie at the same
// offset in their page.
func (pd *PD) RegisterAt(buf []byte, iova uint64, access Access) (*MR, error) {
	return pd.registerSlice("RegisterAt", buf, &iova, access)
}

func (pd *PD) registerSlice(call string, buf []byte, iova *uint64, access Access) (*MR, error) {
	if err := pd.checkSlice(buf, access); err != nil {
		return nil, failed(call, err)
	}
	if iova != nil && *iova != 0 && access&ZeroBased != 0 {
		return nil, failed(call, fmt.Errorf("%w: a ZeroBased region has the iova 0, not %#x", ErrInvalid, *iova))
	}
	unpin := pin(buf)
	config := driver.MRConfig{Kind: driver.MemoryPrivate, IOVA: address(buf), FD: -1, Access: access}
	if iova != nil {
		config.IOVA = *iova
	}
	mr, err := pd.register(buf, len(buf), config, unpin, nothing)
	if err != nil {
		unpin()
		return nil, failed(call, err)
	}
	return mr, nil
}

func (pd *PD) checkSlice(buf []byte, access Access) error {
	c := pd.obj.hca
	if len(buf) == 0 && c.Version() < iface.V(1, 1) {
		return fmt.Errorf("%w: with a driver of verbs %v, a region needs at least 1 byte", ErrInvalid, c.Version())
	}
	if err := pd.checkRegion(max(len(buf), 1), access); err != nil {
		return err
	}
	if c.attr.Features&FeatureRegister == 0 {
		return fmt.Errorf("this driver cannot reach ordinary memory; use PD.Alloc: %w", errors.ErrUnsupported)
	}
	return nil
}

// pin keeps buf alive and in place.
func pin(buf []byte) (unpin func()) {
	pinner := new(runtime.Pinner)
	if cap(buf) > 0 {
		pinner.Pin(unsafe.SliceData(buf))
	}
	return pinner.Unpin
}

// RegisterDMABuf makes a region of size bytes at offset in a dma-buf, such as a
// GPU's memory. Its first byte has the address iova. The caller keeps fd.
func (pd *PD) RegisterDMABuf(fd int, offset uint64, size int, iova uint64, access Access) (*MR, error) {
	if err := pd.checkRegion(size, access); err != nil {
		return nil, failed("RegisterDMABuf", err)
	}
	mr, err := pd.register(nil, size, driver.MRConfig{Kind: driver.MemoryDMABuf, IOVA: iova, FD: fd, Offset: offset, Access: access}, nothing, nothing)
	return mr, failed("RegisterDMABuf", err)
}

// maxRegion is more than any processor can address, and keeps sums of sizes
// from overflowing.
const maxRegion = 1 << 56

func (pd *PD) checkRegion(size int, access Access) error {
	if size <= 0 {
		return fmt.Errorf("%w: a region needs at least 1 byte, not %d", ErrInvalid, size)
	}
	if most := min(pd.obj.hca.attr.MaxMRSize, maxRegion); uint64(size) > most {
		return fmt.Errorf("%w: the region has %d bytes, and the device allows %d", ErrLimit, size, most)
	}
	if unknown := access &^ pd.obj.hca.known.Access; unknown != 0 {
		return fmt.Errorf("a driver of verbs %v has no access %v: %w", pd.obj.hca.Version(), unknown, errors.ErrUnsupported)
	}
	return (access &^ ZeroBased).CheckRegion()
}

// place checks the IOVA. It takes ZeroBased out of the access where the IOVA 0 says
// the same, so that such a region works on every driver that takes an IOVA.
func (c *Context) place(config *driver.MRConfig) error {
	zeroBased := config.Access&ZeroBased != 0
	if zeroBased {
		config.IOVA = 0
	}
	switch {
	case config.IOVA > math.MaxUint64-config.Length:
		return fmt.Errorf("%w: the region would wrap around from iova %#x", ErrInvalid, config.IOVA)
	case (config.IOVA-uint64(uintptr(config.Addr))-config.Offset)%uint64(os.Getpagesize()) == 0:
		config.Access &^= ZeroBased
	case !zeroBased:
		return fmt.Errorf("%w: iova %#x is not at the same offset in its page as the memory", ErrInvalid, config.IOVA)
	case c.Version() < iface.V(1, 1):
		return fmt.Errorf("with a driver of verbs %v, a ZeroBased region must start a page: %w", c.Version(), errors.ErrUnsupported)
	}
	return nil
}

func (pd *PD) register(mem []byte, size int, config driver.MRConfig, unpin, free func()) (*MR, error) {
	c := pd.obj.hca
	access := config.Access
	config.Addr, config.Length = unsafe.Pointer(unsafe.SliceData(mem)), uint64(size)
	if err := c.place(&config); err != nil {
		return nil, err
	}
	mr := &MR{obj: object{stage: stageRegions}, mem: mem, addr: config.IOVA, length: size, access: access, unpin: unpin}
	err := c.create(mr, "MR", []Object{pd}, func() (driver.Handle, error) {
		got, err := c.table.RegisterMR(pd.obj.handle, config)
		mr.lkey, mr.rkey = got.LKey, got.RKey
		return got.Handle, err
	}, func() error {
		if err := gone(c.table.DeregisterMR(mr.obj.handle)); err != nil {
			return mr.blame(err)
		}
		mr.unpin()
		free()
		return nil
	})
	if err != nil {
		return nil, err
	}
	return mr, nil
}

func nothing() {}

// blame names the window that keeps the region from closing. Only the device
// knows whether it is still bound, since a peer can invalidate it.
func (mr *MR) blame(err error) error {
	c := mr.obj.hca
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, o := range c.objects {
		if mw, ok := o.owner.(*MW); ok && mw.region.Load() == mr.obj.id {
			return fmt.Errorf("%w by %v; close or invalidate that first (%w)", ErrBusy, mw, err)
		}
	}
	return err
}

// address is meaningful only for memory that cannot move: not on a stack.
func address(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

func (mr *MR) base() *object {
	if mr == nil {
		return nil
	}
	return &mr.obj
}

func (mr *MR) String() string { return mr.obj.String() }

// Close deregisters the region. Once it has returned, no request, local or
// remote, touches the memory. It fails with [ErrBusy] while a window is bound to
// the region, and on hns adapters while a receive names it.
func (mr *MR) Close() error { return mr.obj.close() }

// Bytes returns the memory of the region; for a dma-buf, nil.
func (mr *MR) Bytes() []byte { return mr.mem }

// Len returns the size in bytes.
func (mr *MR) Len() int { return mr.length }

// Addr returns the address by which requests name the first byte.
func (mr *MR) Addr() uint64 { return mr.addr }

// Access returns the rights that the region grants.
func (mr *MR) Access() Access { return mr.access }

// LKey returns the key for local requests.
func (mr *MR) LKey() uint32 { return mr.lkey }

// RKey returns the key for a peer's requests.
func (mr *MR) RKey() uint32 { return mr.rkey }

// SGE returns the whole region as an SGE.
func (mr *MR) SGE() SGE { return mr.Slice(0, mr.length) }

// Slice returns an SGE for length bytes at offset. If they are not all in the
// region, it returns one that every post refuses.
func (mr *MR) Slice(offset, length int) SGE {
	if offset < 0 || length < 0 || length > mr.length-offset || uint64(length) > maxMessage {
		return SGE{Length: math.MaxUint32}
	}
	return SGE{Addr: mr.addr + uint64(offset), Length: uint32(length), LKey: mr.lkey}
}

// SliceOf is Slice for b, which is a part of Bytes.
func (mr *MR) SliceOf(b []byte) SGE {
	if len(b) == 0 {
		return mr.Slice(0, 0)
	}
	return mr.Slice(int(address(b)-address(mr.mem)), len(b))
}

// Remote returns what a peer needs in order to use the region.
func (mr *MR) Remote() RemoteBuffer {
	return RemoteBuffer{Addr: mr.addr, Length: uint64(mr.length), RKey: mr.rkey}
}
