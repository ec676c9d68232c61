package pinning

import (
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxRanges is twice the regions of the userspace device. Only those in use take memory.
const maxRanges = 2 << 20

// view lists the program's addresses at which regions have pages. It is struct
// verbena_watched of the library, which reads it without a lock. Table.mu guards writes.
type view struct {
	pid   int64
	count atomic.Uint64 // of the slots that may be in use
	// version rises when addresses have been listed in a new slot, and are about to
	// leave the old one. A reader may have missed both, and looks again.
	version atomic.Uint64
	ranges  [maxRanges]struct{ start, end atomic.Uintptr } // end is 0 in a free slot
}

// slots hands out the ranges of a view.
type slots struct {
	view *view
	free []int
}

const noSlot = -1

func newSlots() (slots, error) {
	mem, err := unix.Mmap(-1, 0, int(unsafe.Sizeof(view{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return slots{}, fmt.Errorf("map the list of registered addresses: %w", err)
	}
	v := (*view)(unsafe.Pointer(&mem[0])) // aligned, and never unmapped
	v.pid = int64(os.Getpid())
	return slots{view: v}, nil
}

// add returns noSlot if the view is full.
func (s *slots) add(start, end uintptr) int {
	slot := int(s.view.count.Load())
	switch {
	case len(s.free) > 0:
		slot = s.free[len(s.free)-1]
		s.free = s.free[:len(s.free)-1]
	case slot == maxRanges:
		return noSlot
	default:
		s.view.count.Add(1)
	}
	s.view.ranges[slot].start.Store(start)
	s.view.ranges[slot].end.Store(end)
	return slot
}

func (s *slots) remove(slot int) {
	if slot == noSlot {
		return
	}
	s.view.ranges[slot].end.Store(0)
	s.free = append(s.free, slot)
	if len(s.free) == int(s.view.count.Load()) {
		s.free = s.free[:0]
		s.view.count.Store(0)
	}
}
