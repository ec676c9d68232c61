package shmem

import (
	"fmt"
	"math"
	"sync"

	"golang.org/x/sys/unix"
)

// windowSize weighs mappings, of which a process may have 65,530, against page
// tables: a view can keep all those of its window, which are 32 KiB.
const windowSize = 16 << 20

// Views maps the blocks of another process's Pool. Neighbours in a file share a
// mapping, which goes with the last of them. The zero value is ready for use.
type Views struct {
	mu      sync.Mutex
	windows map[windowKey]*window
}

// windowKey names a part of a file. The mapping keeps the inode's number from being reused.
type windowKey struct {
	device, inode uint64
	part          extent
}

type window struct {
	key   windowKey
	mem   []byte
	views int // guarded by Views.mu
}

// View is memory from [Views.Map].
type View struct {
	Mem []byte

	window *window
}

// Map is like the function [Map]. It does not keep fd.
func (v *Views) Map(fd int, offset int64, size int) (View, error) {
	st, err := checkForeign(fd, offset, size)
	if err != nil {
		return View{}, err
	}
	start := uint64(offset)
	end := start + uint64(size)
	part := extent{alignDown(start, windowSize), min(alignUp(end, windowSize), uint64(st.Size))}
	if part.size() > math.MaxInt {
		return View{}, fmt.Errorf("map %d bytes: %w", size, unix.ENOMEM)
	}
	key := windowKey{device: uint64(st.Dev), inode: st.Ino, part: part} //nolint:unconvert // Dev has 32 bits on MIPS

	v.mu.Lock()
	defer v.mu.Unlock()
	w := v.windows[key]
	if w == nil {
		mem, err := mapShared(fd, int64(part.start), int(part.size()), readWrite)
		if err != nil {
			return View{}, err
		}
		w = &window{key: key, mem: mem}
		if v.windows == nil {
			v.windows = map[windowKey]*window{}
		}
		v.windows[key] = w
	}
	w.views++
	return View{Mem: w.mem[start-part.start:][:size:size], window: w}, nil
}

// Unmap ends a view. Nothing may refer to its memory afterwards.
func (v *Views) Unmap(view View) {
	v.mu.Lock()
	defer v.mu.Unlock()
	w := view.window
	w.views--
	if w.views == 0 {
		Unmap(w.mem)
		delete(v.windows, w.key)
	}
}

// Retire lets go of the files while views are still in use, which become private
// zero pages. Map must not be called afterwards.
func (v *Views) Retire() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, w := range v.windows {
		_ = retire(w.mem) // if this fails the pages stay mapped, which is safe
	}
}
