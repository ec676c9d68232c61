//go:build linux && (amd64 || arm64)

package pvrdma

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/verbena/verbena/drivers/pvrdma/internal/device"
	"github.com/verbena/verbena/drivers/uverbs/mmio"
	"github.com/verbena/verbena/verbs/driver"
)

// errRing is a value because the hot path does not allocate.
var errRing = errors.New("pvrdma: the device has written an impossible index into a ring")

// ring is a queue in memory that the device shares. Its user serialises all
// calls. Whatever the device writes, no access leaves the slots.
type ring struct {
	indexes *device.Indexes
	slots   []byte
	depth   device.Depth
	size    int // of a slot
	// head and tail are ours to move or the device's. Ours is kept here, and only
	// copied out; of the device's, this is the last value seen.
	head, tail uint32
}

// newRing lays a ring over memory. The header is the page of indexes.
func newRing(header []byte, which int, slots []byte, depth, size int) ring {
	indexes := (*[2]device.Indexes)(unsafe.Pointer(&header[0])) // the start of a page
	return ring{indexes: &indexes[which], slots: slots[:depth*size], depth: device.Depth(depth), size: size}
}

// slot returns the memory for an index. It is aligned for any WQE or CQE.
func (r *ring) slot(index uint32) []byte {
	start := r.depth.Slot(index) * r.size
	return r.slots[start : start+r.size]
}

// room returns how many of want entries fit, and why no more do.
func (r *ring) room(want int) (int, error) {
	if used, _ := r.depth.Used(r.head, r.tail); int(uint32(r.depth)-used) >= want {
		return want, nil
	}
	head := mmio.Observe32(&r.indexes.ConsHead)
	used, ok := r.depth.Used(head, r.tail)
	if !ok {
		return 0, errRing
	}
	r.head = head
	if free := int(uint32(r.depth) - used); free < want {
		return free, driver.ErrQueueFull
	}
	return want, nil
}

// claim returns the next slot, with no trace of its last request. There must be room.
func (r *ring) claim() []byte {
	slot := r.slot(r.tail)
	clear(slot)
	r.tail = r.depth.Add(r.tail, 1)
	return slot
}

// announce hands the claimed slots to the device.
func (r *ring) announce(doorbell *uint32, value uint32) {
	mmio.Publish32(&r.indexes.ProdTail, r.tail)
	mmio.Store32(doorbell, value)
}

// ready returns how many entries the device has produced.
func (r *ring) ready() (int, error) {
	tail := mmio.Observe32(&r.indexes.ProdTail)
	used, ok := r.depth.Used(r.head, tail)
	if !ok {
		return 0, errRing
	}
	r.tail = tail
	return int(used), nil
}

// consume gives the n oldest slots back to the device.
func (r *ring) consume(n int) {
	r.head = r.depth.Add(r.head, uint32(n))
	mmio.Publish32(&r.indexes.ConsHead, r.head)
}

// reset empties a ring that the device is not using.
func (r *ring) reset() {
	r.head, r.tail = 0, 0
	mmio.Publish32(&r.indexes.ConsHead, 0)
	mmio.Publish32(&r.indexes.ProdTail, 0)
}

// wholePages rounds a size up.
func wholePages(size int) int { return int(device.Offset(device.Pages(0, uint64(size)), 0)) }

// alloc returns memory for the rings of one object, which share a page directory.
func (h *hca) alloc(size, maxPages int) ([]byte, error) {
	if most := maxPages * device.PageSize; size > most {
		return nil, fmt.Errorf("%w: the queues need %d bytes, and the most is %d", driver.ErrLimit, size, most)
	}
	return h.Alloc(size)
}
