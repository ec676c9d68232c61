package pinning

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"
)

// Kind says what a call does to pages. The values are those of enum verbena_change.
type Kind int

// The kinds of change.
const (
	// Unmap is for munmap, and for a call that maps something else in their place.
	Unmap Kind = iota
	// Drop is for MADV_DONTNEED, which takes only private pages.
	Drop
	// Destroy is for a call that destroys even shared pages, or reads them first.
	Destroy
	// Move is for mremap. The device waits from Begin to End.
	Move
	// Protect is for a call that takes the right to read or to write.
	Protect
	// Gone says that the heap has shrunk from end to start.
	Gone
	// Detach is Unmap for shmdt, whose range ends where the segment does.
	Detach
)

// Change is a call of the program's that is under way.
type Change struct {
	table   *Table
	start   uintptr
	stashes []*stash
}

// Begin prepares the regions for a call that acts on the pages from start to end.
func (t *Table) Begin(kind Kind, start, end uintptr) *Change {
	c := &Change{table: t, start: start}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch kind {
	case Move:
		for _, s := range t.isolate(start, end) {
			s.moving = c
		}
	case Detach:
		for _, m := range segmentAt(start, readMappings(start, end)) {
			c.prepare(Unmap, m)
		}
	case Gone:
		t.loseTop(start, end)
	default:
		for _, m := range readMappings(start, end) {
			c.prepare(kind, m)
		}
		if kind == Unmap || kind == Destroy {
			t.lose(t.isolate(start, end)) // what is left had no mapping that could be seen
		}
	}
	return c
}

// prepare is Begin for the pages of one mapping.
func (c *Change) prepare(kind Kind, m mapping) {
	t := c.table
	if kind == Drop && m.shared {
		return
	}
	spans := t.isolate(m.start, m.end)
	if kind == Protect && !m.shared {
		// Private pages can be at only one address, and the program still needs them.
		for _, s := range spans {
			s.protected = true
		}
		return
	}
	// Spans that share a page must go on sharing it.
	slices.SortFunc(spans, func(a, b *span) int { return cmp.Compare(a.start, b.start) })
	for len(spans) > 0 {
		run := m
		run.start, run.end = pageDown(spans[0].start), pageUp(spans[0].end)
		n := 1
		for n < len(spans) && spans[n].start < run.end {
			run.end = max(run.end, pageUp(spans[n].end))
			n++
		}
		c.keep(spans[:n], t.newStash(run, kind == Destroy))
		spans = spans[n:]
	}
}

// keep points the spans at a stash of their pages, or at nothing if that is nil.
func (c *Change) keep(spans []*span, kept *stash) {
	if kept == nil {
		c.table.lose(spans)
		return
	}
	for _, s := range spans {
		c.table.unwatch(s)
		s.shift(kept.start - kept.origin.start)
		s.protected = false
		s.stash = kept
		kept.users++
	}
	c.stashes = append(c.stashes, kept)
}

func (s *span) shift(by uintptr) {
	s.start += by
	s.end += by
}

func (t *Table) unwatch(s *span) {
	t.slots.remove(s.slot)
	s.slot = noSlot
}

func (t *Table) watch(s *span) {
	s.slot = t.slots.add(s.start, s.end)
	s.lost = s.slot == noSlot
}

// lose makes requests for the spans fail, so that they do not reach what is mapped
// there later.
func (t *Table) lose(spans []*span) {
	for _, s := range spans {
		t.unwatch(s)
		s.lost = true
	}
}

// loseTop loses what lies above the last mapping between two addresses.
func (t *Table) loseTop(start, end uintptr) {
	// Another thread may map and register pages there whenever the lock is free.
	t.isolate(start, end)
	for _, m := range readMappings(start, end) {
		start = m.end
	}
	if start < end {
		t.lose(t.isolate(start, end))
	}
}

// isolate returns spans that hold just what the regions have between two addresses.
// The device reaches those only under the table's lock, which isolate may release.
func (t *Table) isolate(start, end uintptr) []*span {
	within := func(s *span) bool { return s.within(start, end) }
	for {
		var regions, direct []*Region
		for r := range t.regions {
			if !slices.ContainsFunc(r.spans, within) {
				continue
			}
			regions = append(regions, r)
			if !r.redirected {
				direct = append(direct, r)
			}
		}
		if len(direct) == 0 {
			return cutOut(regions, start, end)
		}
		t.mu.Unlock()
		for _, r := range direct {
			r.redirect()
		}
		t.mu.Lock()
	}
}

func cutOut(regions []*Region, start, end uintptr) []*span {
	var spans []*span
	for _, r := range regions {
		r.split(start)
		r.split(end)
		for _, s := range r.spans {
			if s.within(start, end) {
				spans = append(spans, s)
			}
		}
	}
	return spans
}

// End follows the call. now is where the program has the first of the pages: their
// old address if the call failed, and 0 if they are the program's no more.
func (c *Change) End(now uintptr) {
	t := c.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if now != 0 {
		c.restore(now)
		t.arrived.Broadcast()
	}
	for _, kept := range c.stashes {
		if now == 0 {
			_ = unix.Madvise(bytesAt(kept.start, kept.origin.size()), unix.MADV_DONTFORK) // it only saves a child's memory
		}
		kept.release()
	}
}

// restore leaves the spans at the program's addresses again.
func (c *Change) restore(now uintptr) {
	t := c.table
	for _, kept := range c.stashes {
		kept.putBack()
	}
	// Regions may have closed since Begin, so the spans are looked up again.
	for r := range t.regions {
		for _, s := range r.spans {
			switch {
			case s.moving == c:
				t.unwatch(s)
				s.shift(now - c.start)
				s.moving = nil
				t.watch(s)
			case s.stash != nil && slices.Contains(c.stashes, s.stash):
				s.shift(s.stash.origin.start - s.stash.start)
				s.protected = s.stash.origin.rights&readWrite != readWrite
				s.stash.release()
				s.stash = nil
				t.watch(s)
			}
		}
	}
}
