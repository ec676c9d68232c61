package shmem

import (
	"cmp"
	"os"
	"slices"
	"unsafe"
)

// extent is a range of addresses, or of offsets in a file. It excludes its end.
type extent struct{ start, end uint64 }

func (e extent) size() uint64 { return e.end - e.start }

// extentOf returns the addresses of mem, which is outside the Go heap.
func extentOf(mem []byte) extent {
	start := uint64(uintptr(unsafe.Pointer(unsafe.SliceData(mem))))
	return extent{start, start + uint64(len(mem))}
}

// cut returns the part of mem that has the addresses e.
func cut(mem []byte, e extent) []byte {
	base := extentOf(mem).start
	return mem[e.start-base : e.end-base : e.end-base]
}

func alignDown(n, unit uint64) uint64 { return n &^ (unit - 1) }
func alignUp(n, unit uint64) uint64   { return alignDown(n+unit-1, unit) }

// extents is a set of ranges, in order, of which no two touch.
type extents []extent

// add puts in e, which overlaps nothing, and returns the run that it is now part of.
func (s *extents) add(e extent) extent {
	set := *s
	from, _ := slices.BinarySearchFunc(set, e.start, func(x extent, start uint64) int { return cmp.Compare(x.start, start) })
	to := from
	if from > 0 && set[from-1].end == e.start {
		from--
		e.start = set[from].start
	}
	if to < len(set) && set[to].start == e.end {
		e.end = set[to].end
		to++
	}
	*s = slices.Replace(set, from, to, e)
	return e
}

// take removes the lowest range of that size.
func (s *extents) take(size uint64) (extent, bool) {
	set := *s
	i := slices.IndexFunc(set, func(e extent) bool { return e.size() >= size })
	if i < 0 {
		return extent{}, false
	}
	taken := extent{set[i].start, set[i].start + size}
	set[i].start = taken.end
	if set[i].size() == 0 {
		*s = slices.Delete(set, i, i+1)
	}
	return taken, true
}

// idleTables returns the addresses of the page tables that lost their last use
// when e joined run, a range that is out of use. It is empty if there are none.
func idleTables(e, run extent) (idle extent) {
	// A table is a page of 8-byte entries, so the three lowest levels reach
	// 2 MiB, 1 GiB and 512 GiB with pages of 4 KiB.
	page := uint64(os.Getpagesize())
	reach := page
	for range 3 {
		reach *= page / 8
		start := max(alignDown(e.start, reach), alignUp(run.start, reach))
		end := min(alignUp(e.end, reach), alignDown(run.end, reach))
		if start >= end {
			break
		}
		if idle.size() == 0 {
			idle = extent{start, end}
		}
		idle = extent{min(idle.start, start), max(idle.end, end)}
	}
	return idle
}
