package siw

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/verbena/verbena/drivers/uverbs"
)

// ring is a queue in the kernel's memory, whose slots start with an entry. There
// are no shared indexes: whoever fills a slot sets its flags last, and
// whoever empties it clears them last. The other side is a processor, so
// Go's atomics give that order. A device would need package mmio.
type ring[T any] struct {
	mem   []byte
	slots []T
	next  uint32 // the slot that we fill or empty next, counted without wrapping
}

// open maps the ring, and extra bytes after it.
func (r *ring[T]) open(c *uverbs.Context, key uint64, depth uint32, extra int) (err error) {
	if depth == 0 || depth&(depth-1) != 0 {
		return fmt.Errorf("siw: the kernel has made a ring of %d slots, which is no power of two", depth)
	}
	var slot T
	r.mem, err = c.Map(key, int(depth)*int(unsafe.Sizeof(slot))+extra, uverbs.Read|uverbs.Write)
	if err != nil {
		return err
	}
	r.slots = unsafe.Slice((*T)(unsafe.Pointer(&r.mem[0])), depth) // page-aligned, and mapped in full
	return nil
}

func (r *ring[T]) slot(index uint32) *T { return &r.slots[index&uint32(len(r.slots)-1)] }

// load returns an entry's control word as C, which is one of its two forms.
func load[C requestControl | completionControl](e *entry) C {
	word := atomic.LoadUint32(&e.control)
	return *(*C)(unsafe.Pointer(&word)) // the same four bytes
}

// pending reports whether the entry is a request that the kernel has not taken.
func (e *entry) pending() bool { return load[requestControl](e).flags != 0 }

func (e *entry) free() { atomic.StoreUint32(&e.control, 0) }

func (e *entry) publish(control requestControl) {
	var word uint32
	*(*requestControl)(unsafe.Pointer(&word)) = control // the same four bytes
	atomic.StoreUint32(&e.control, word)
}
