package shmem

import (
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// minSpan is what one page table reaches, with pages of 4 KiB.
const minSpan = 2 << 20

// Pool hands out blocks of shared memory without a mapping or a descriptor for
// each. A slice of a freed block neither faults nor reaches another block.
//
// That is so because addresses are used once, whereas the parts of a file are
// used again. A span ties the two together: it maps a part of a file at fresh
// addresses, and blocks are cut from it in order. Freeing a block frees its
// pages. When the last block of a span is freed, its addresses are retired, and
// only then can its part of the file go to another span. So a block that lives
// long keeps one span, and not a whole file, from being reused.
type Pool struct {
	name string

	mu      sync.Mutex // guards the fields below, and spans and files; taken before addresses.mu
	files   []*file    // oldest first
	current *span      // where small blocks are cut; may be nil
	mapped  uint64     // the bytes of all spans
	closed  bool
}

// span is a mapping of a part of a file.
type span struct {
	mem         []byte
	reservation *reservation
	file        *file
	part        extent // of the file

	blocks int     // how many were ever cut
	unused extent  // addresses that no block has had yet
	freed  extents // addresses that no block will have again
}

// Block is memory from a Pool. FD is open until the block is freed, or -1 if the
// system has no sealed memory files.
type Block struct {
	Mem    []byte // whole pages
	FD     int
	Offset int64

	span *span
}

// NewPool returns an empty pool, whose files will have that name.
func NewPool(name string) *Pool { return &Pool{name: name} }

// Alloc returns zeroed memory of size bytes rounded up to pages.
func (p *Pool) Alloc(size int) (Block, error) {
	need := uint64(RoundUp(size))
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.current; s != nil && s.unused.size() >= need {
		return s.cut(need), nil
	}

	// Spans grow with their number. However the blocks that live long are
	// scattered, all the addresses of a process then make about 13,000 spans.
	usual := max(minSpan, alignDown(p.mapped/1024, minSpan))
	_, most := fileLimits()
	s, err := p.newSpan(max(need, min(alignUp(max(need, usual), minSpan), most)))
	if err != nil {
		return Block{}, err
	}
	block := s.cut(need)
	if need >= usual || p.closed {
		p.finish(s)
		return block, nil
	}
	if p.current != nil {
		p.finish(p.current)
	}
	p.current = s
	return block, nil
}

// Free gives the block's pages back to the system.
func (p *Pool) Free(b Block) {
	b.span.file.punch(b.Offset, b.Mem) // before the lock, as it can take long
	p.mu.Lock()
	defer p.mu.Unlock()
	p.release(b.span, extentOf(b.Mem))
}

// Cancel is Free for a block that no slice refers to. The addresses of a large
// one can be used again, so that requests which a device refuses do not use them up.
func (p *Pool) Cancel(b Block) {
	s := b.span
	s.file.punch(b.Offset, b.Mem)
	p.mu.Lock()
	defer p.mu.Unlock()
	alone := s != p.current && s.blocks == 1
	if alone && addresses.untake(s.reservation, s.mem) {
		p.mapped -= s.part.size()
		p.returnPart(s.file, s.part)
		return
	}
	p.release(s, extentOf(b.Mem))
}

// Close lets go of what the pool keeps for future blocks. The rest goes with the last block.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.current != nil {
		p.finish(p.current)
		p.current = nil
	}
	p.closeIdleFiles()
}

func (s *span) cut(size uint64) Block {
	e := extent{s.unused.start, s.unused.start + size}
	s.unused.start = e.end
	s.blocks++
	return Block{Mem: cut(s.mem, e), FD: s.file.fd, Offset: s.offset(e), span: s}
}

// offset returns where in the file the addresses e lie.
func (s *span) offset(e extent) int64 { return int64(s.part.start + e.start - extentOf(s.mem).start) }

// mapFile maps the file at the addresses e. The kernel merges the mapping with
// its neighbours where they continue it.
func (s *span) mapFile(e extent) error {
	if s.file.private {
		return retire(cut(s.mem, e))
	}
	return mapOver(cut(s.mem, e), s.file.fd, s.offset(e), readWrite, unix.MAP_SHARED)
}

func (p *Pool) newSpan(size uint64) (*span, error) {
	f, part, err := p.takePart(size)
	if err != nil {
		return nil, err
	}
	r, mem, err := addresses.take(size)
	if err != nil {
		p.returnPart(f, part)
		return nil, err
	}
	s := &span{mem: mem, reservation: r, file: f, part: part, unused: extentOf(mem)}
	if err := s.mapFile(s.unused); err != nil {
		addresses.untake(r, mem)
		p.returnPart(f, part)
		return nil, fmt.Errorf("map %d bytes: %w", size, err)
	}
	p.mapped += size
	return s, nil
}

// finish gives up the rest of a span: no more blocks are cut from it.
func (p *Pool) finish(s *span) {
	if rest := s.unused; rest.size() > 0 {
		s.unused.start = rest.end
		p.release(s, rest)
	}
}

// release puts some of a span's addresses out of use.
func (p *Pool) release(s *span, e extent) {
	run := s.freed.add(e)
	if run == extentOf(s.mem) {
		p.dropSpan(s)
	} else if idle := idleTables(e, run); idle.size() > 0 {
		_ = s.mapFile(idle) // if this fails, the page tables go with the span
	}
}

func (p *Pool) dropSpan(s *span) {
	p.mapped -= s.part.size()
	if err := addresses.retire(s.reservation, s.mem); err != nil {
		// Stale slices go on reaching this part of the file, so it is lost. It is
		// mapped again since a kernel before 6.12 may have left a hole.
		_ = s.mapFile(extentOf(s.mem)) // if this fails, so did the first before it changed anything
		s.file.spans--
		p.closeIdleFiles()
		return
	}
	s.file.punch(int64(s.part.start), s.mem) // what stale slices wrote
	p.returnPart(s.file, s.part)
}

// takePart prefers the oldest file and the lowest offset. That lets young files
// empty, and keeps the page tables of a process that maps whole files small.
func (p *Pool) takePart(size uint64) (*file, extent, error) {
	for _, f := range p.files {
		if part, ok := f.free.take(size); ok {
			f.spans++
			return f, part, nil
		}
	}
	f, err := newFile(p.name, size, len(p.files))
	if err != nil {
		return nil, extent{}, err
	}
	p.files = append(p.files, f)
	part, _ := f.free.take(size)
	f.spans++
	return f, part, nil
}

func (p *Pool) returnPart(f *file, part extent) {
	if !f.dirty.Load() {
		f.free.add(part)
	}
	f.spans--
	if f.spans == 0 {
		p.closeIdleFiles()
	}
}

// closeIdleFiles spares the first file of an open pool, if it is as good as new
// and not oversized: a loop of Alloc and Free would make it again at once.
func (p *Pool) closeIdleFiles() {
	if len(p.files) == 0 {
		return
	}
	first := p.files[0]
	p.files = slices.DeleteFunc(p.files, func(f *file) bool {
		spare := f == first && !p.closed && f.size <= usualFileSize && slices.Equal(f.free, extents{{0, f.size}})
		if f.spans > 0 || spare {
			return false
		}
		CloseFD(f.fd)
		return true
	})
}
