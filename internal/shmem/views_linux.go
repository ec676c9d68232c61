package shmem

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"unsafe"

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
	shift         uint64 // for MapAt: a byte's address less its offset
	placed        bool   // by MapAt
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

// ErrAddressTaken means that this process cannot have memory at an address.
var ErrAddressTaken = errors.New("the address is taken")

// lowestAddress keeps a nil pointer, and a small offset from it, faulting.
const lowestAddress = 1 << 20

// MapAt is Map for a view that must start at address. It replaces no mapping.
func (v *Views) MapAt(fd int, offset int64, size int, address uint64) (View, error) {
	st, err := checkForeign(fd, offset, size)
	if err != nil {
		return View{}, err
	}
	start := uint64(offset)
	part := extent{start, start + uint64(RoundUp(size))}
	key := windowKey{device: uint64(st.Dev), inode: st.Ino, part: part, shift: address - start, placed: true} //nolint:unconvert // as in Map

	v.mu.Lock()
	defer v.mu.Unlock()
	mem, err := mapAt(fd, offset, RoundUp(size), address)
	w := &window{key: key, mem: mem}
	if errors.Is(err, ErrAddressTaken) {
		w = v.around(key)
	}
	if w == nil || w.mem == nil {
		return View{}, err
	}
	if v.windows == nil {
		v.windows = map[windowKey]*window{}
	}
	v.windows[w.key] = w
	w.views++
	return View{Mem: w.mem[start-w.key.part.start:][:size:size], window: w}, nil
}

// around returns a window that has all of key's bytes at the same addresses, or nil.
func (v *Views) around(key windowKey) *window {
	for other, w := range v.windows {
		contains := other.part.start <= key.part.start && key.part.end <= other.part.end
		other.part = key.part
		if contains && other == key {
			return w
		}
	}
	return nil
}

func mapAt(fd int, offset int64, size int, address uint64) ([]byte, error) {
	if address < lowestAddress || uint64(uintptr(address)) != address {
		return nil, ErrAddressTaken
	}
	// Without MAP_FIXED the address is a hint, which the kernel follows if it is free.
	// It stays a number: it may lie in this process's heap, where no pointer to it is valid.
	got, _, errno := unix.Syscall6(unix.SYS_MMAP, uintptr(address), uintptr(size), readWrite, unix.MAP_SHARED, uintptr(fd), uintptr(offset))
	if errno != 0 {
		return nil, fmt.Errorf("mmap: %w", errno)
	}
	mem := unsafe.Slice((*byte)(unsafe.Add(nil, got)), size) // the mapping is size bytes long, and outside the heap
	if uint64(got) != address {
		Unmap(mem)
		return nil, ErrAddressTaken
	}
	return mem, nil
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
