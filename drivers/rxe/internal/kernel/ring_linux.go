package kernel

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
)

// ring is a queue shared with the kernel. Each side writes one index, after the
// slots that it covers, and reads the other's before them; the atomics give
// that order. One slot always stays empty. The geometry is copied at the start,
// so that no index leads outside the memory, whatever happens to it later.
type ring struct {
	mem    []byte
	header *queueHeader
	mask   uint32
	shift  uint32
}

const headerSize = unsafe.Sizeof(queueHeader{})

// newRing checks that mem holds a whole queue whose slots have room for need bytes.
func newRing(mem []byte, need uintptr) (ring, error) {
	if uintptr(len(mem)) < headerSize {
		return ring{}, fmt.Errorf("the kernel's queue has only %d bytes", len(mem))
	}
	header := (*queueHeader)(unsafe.Pointer(&mem[0])) // page-aligned, and long enough
	r := ring{mem, header, header.indexMask, header.log2ElemSize}
	if r.shift > 16 || uintptr(1)<<r.shift < need || r.mask&(r.mask+1) != 0 || headerSize+(uintptr(r.mask)+1)<<r.shift > uintptr(len(mem)) {
		return ring{}, fmt.Errorf("the kernel's queue of %d bytes has index mask %#x and slots of 2^%d bytes, where a request needs %d", len(mem), r.mask, r.shift, need)
	}
	return r, nil
}

// remap moves the ring to the queue that the kernel has just made. If that
// fails, the ring stays on the old one, which the kernel no longer serves.
func (r *ring) remap(c *uverbs.Context, at mapInfo, need uintptr) error {
	mem, err := c.Map(at.offset, int(at.size), uverbs.Read|uverbs.Write)
	if err != nil {
		return err
	}
	mapped, err := newRing(mem, need)
	if err != nil {
		c.Unmap(mem)
		if c.Gone() {
			return iface.ErrRemoved
		}
		return err
	}
	c.Unmap(r.mem)
	*r = mapped
	return nil
}

func (r *ring) producer() uint32 { return atomic.LoadUint32(&r.header.producerIndex) & r.mask }
func (r *ring) consumer() uint32 { return atomic.LoadUint32(&r.header.consumerIndex) & r.mask }

// room returns the next index to fill, and how many of want slots are free from there.
func (r *ring) room(want int) (index uint32, n int) {
	index = r.producer()
	return index, min(want, int((r.consumer()-index-1)&r.mask))
}

// produce hands the kernel the slots before index.
func (r *ring) produce(index uint32) { atomic.StoreUint32(&r.header.producerIndex, index&r.mask) }

// consume gives back the slots before index.
func (r *ring) consume(index uint32) { atomic.StoreUint32(&r.header.consumerIndex, index&r.mask) }

// slot returns the start of a slot, which newRing has shown to lie in mem.
func (r *ring) slot(index uint32) unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(r.header), headerSize+uintptr(index&r.mask)<<r.shift)
}

// tail returns what follows the first size bytes of a slot, as elements of T.
func tail[T any](r *ring, slot unsafe.Pointer, size uintptr) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Add(slot, size)), (uintptr(1)<<r.shift-size)/unsafe.Sizeof(element))
}
