package pinning

import (
	"errors"
	"slices"
	"sort"
	"sync"
	"unsafe"

	"github.com/verbena/verbena/verbs"
)

// Table holds the regions of a process.
type Table struct {
	// mu guards what follows, and all spans and stashes. The device takes it under its
	// own locks, so the device is never called under it.
	mu      sync.Mutex
	arrived sync.Cond // spans have stopped moving
	slots   slots
	regions map[*Region]struct{}
	stashed uint64 // bytes, ever
}

// NewTable returns an empty table.
func NewTable() (*Table, error) {
	slots, err := newSlots()
	if err != nil {
		return nil, err
	}
	t := &Table{slots: slots, regions: map[*Region]struct{}{}}
	t.arrived.L = &t.mu
	return t, nil
}

// View returns the table's struct verbena_watched, which is outside the Go heap.
func (t *Table) View() unsafe.Pointer { return unsafe.Pointer(t.slots.view) }

// MR is what a Region needs of a *verbs.MR.
type MR interface {
	Redirect(verbs.Memory) error
}

// Region follows the pages of one region.
type Region struct {
	table *Table
	mr    MR

	// calling is held during a call on mr, and taken before the table's lock.
	calling    sync.Mutex
	redirected bool // written under both locks

	spans []*span // in the order of their offsets; none once it is closed
}

// span is a part of a region that is in one place.
type span struct {
	offset     int64   // in the region
	start, end uintptr // where it is now
	slot       int     // in the view, while it is at the program's addresses

	stash     *stash  // nil while it is at the program's addresses
	moving    *Change // whose call is moving it
	protected bool    // the program may have taken rights from its pages
	lost      bool
}

func (s *span) size() int64 { return int64(s.end - s.start) }

// within reports whether the program has some of the span between two addresses.
func (s *span) within(start, end uintptr) bool {
	return s.stash == nil && s.moving == nil && !s.lost && s.start < end && start < s.end
}

// Add follows a region that has just been registered over mem.
func (t *Table) Add(mr MR, mem []byte) *Region {
	r := &Region{table: t, mr: mr}
	t.mu.Lock()
	defer t.mu.Unlock()
	r.reset(mem)
	return r
}

// Update runs a call that changes the region, and leaves it over mem if that succeeds.
// A nil mem says that the region keeps its memory, and an empty one that it has closed.
func (r *Region) Update(mem []byte, call func() error) error {
	r.calling.Lock()
	defer r.calling.Unlock()
	if err := call(); err != nil || mem == nil {
		return err
	}
	r.table.mu.Lock()
	defer r.table.mu.Unlock()
	r.reset(mem)
	return nil
}

func (r *Region) reset(mem []byte) {
	t := r.table
	for _, s := range r.spans {
		t.slots.remove(s.slot)
		s.stash.release()
	}
	r.spans = nil
	r.redirected = false
	delete(t.regions, r)
	if len(mem) == 0 {
		return
	}
	start := uintptr(unsafe.Pointer(&mem[0])) // C memory, which stays where it is
	end := start + uintptr(len(mem))
	r.spans = []*span{{start: start, end: end, slot: t.slots.add(start, end)}}
	t.regions[r] = struct{}{}
}

// redirect returns once the device goes through r, if it still touches the memory.
func (r *Region) redirect() {
	r.calling.Lock()
	defer r.calling.Unlock()
	if !r.redirected {
		_ = r.mr.Redirect(r) // it fails only if the region or the device has gone
	}
	r.table.mu.Lock()
	defer r.table.mu.Unlock()
	r.redirected = true
}

// split makes an address of the program's a boundary between spans.
func (r *Region) split(at uintptr) {
	slots := &r.table.slots
	for i := 0; i < len(r.spans); i++ {
		head := r.spans[i]
		if !head.within(at, at) {
			continue
		}
		tail := *head
		tail.offset += int64(at - head.start)
		tail.start = at
		tail.slot = slots.add(at, tail.end)
		tail.lost = tail.slot == noSlot
		r.spans = slices.Insert(r.spans, i+1, &tail)
		head.end = at
		if head.slot != noSlot {
			slots.view.version.Add(1)
			slots.view.ranges[head.slot].end.Store(at)
		}
	}
}

var errLost = errors.New("the region's pages are gone")

// ReadAt is for the device.
func (r *Region) ReadAt(b []byte, offset int64) (int, error) { return r.access(b, offset, reading) }

// WriteAt is for the device.
func (r *Region) WriteAt(b []byte, offset int64) (int, error) { return r.access(b, offset, writing) }

func (r *Region) access(b []byte, offset int64, way direction) (int, error) {
	r.table.mu.Lock()
	defer r.table.mu.Unlock()
	done := 0
	for done < len(b) {
		at := offset + int64(done)
		s := r.spanAt(at)
		if s == nil || s.lost {
			return done, errLost
		}
		if s.moving != nil {
			r.table.arrived.Wait()
			continue
		}
		size := int(min(int64(len(b)-done), s.offset+s.size()-at))
		if !transfer(b[done:][:size], s.start+uintptr(at-s.offset), way, s.protected) {
			return done, errLost
		}
		done += size
	}
	return done, nil
}

func (r *Region) spanAt(offset int64) *span {
	i := sort.Search(len(r.spans), func(i int) bool { return offset < r.spans[i].offset+r.spans[i].size() })
	if i == len(r.spans) {
		return nil
	}
	return r.spans[i]
}
