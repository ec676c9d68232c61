package bridge

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/verbena/verbena/internal/shmem"
	"github.com/verbena/verbena/internal/spin"
)

// RingLayout is the version of the layout of a [Ring], which docs/plugins.md
// describes. What its records hold follows [Client.Version].
const RingLayout = 1

// ErrRing means that a ring holds what no correct peer writes.
var ErrRing = errors.New("corrupt ring")

// Each word that changes has two cache lines to itself, since processors fetch
// lines in pairs.
const (
	magicOffset   = 0
	layoutOffset  = 4
	sizeOffset    = 8
	tailOffset    = 128
	headOffset    = 256
	waitingOffset = 384
	flagsOffset   = 512
	flagSpacing   = 128
	dataOffset    = 1024

	ringMagic  = 0x474e5256 // "VRNG"
	ringFlags  = 4
	minRing    = 1 << 10
	maxRing    = 1 << 30
	line       = 64 // every record starts on one
	readAhead  = 32 * line
	headerLen  = 8          // of a record: its length, and padding
	wrapMarker = 0xffffffff // in place of a length: the next record is at the start
)

var little = binary.LittleEndian

// Ring is a queue of records in shared memory, from one process to the other.
// Each process has its own Ring of the same memory, and either only writes
// (Reserve, Publish) or only reads (Next, Release), one goroutine at a time.
// Nothing that the other process stores can make a method fault or loop, and
// none allocates unless it fails.
type Ring struct {
	mem, data []byte
	// The shared positions count bytes, and wrap around. A store to tail hands the
	// records before it to the reader, and one to head hands their room back.
	tail, head, waiting *atomic.Uint32

	mine   uint32 // this side's position, which it has not yet shown
	shown  uint32
	theirs uint32 // the other side's when last read, and checked

	waiter spin.Waiter // of Await
}

func checkRingSize(size int) error {
	if size < minRing || size > maxRing || size&(size-1) != 0 {
		return fmt.Errorf("its size is %d, and must be a power of two from %d to %d", size, minRing, maxRing)
	}
	return nil
}

// NewRing returns an empty ring of size bytes, a power of two from 1 KiB to
// 1 GiB, and a descriptor for the other process, which the caller closes. A
// record takes 8 bytes more than its length, rounded up to 64.
func NewRing(size int) (ring *Ring, fd int, err error) {
	if err := checkRingSize(size); err != nil {
		return nil, -1, fmt.Errorf("bridge: new ring: %w", err)
	}
	mem, fd, err := shmem.New("verbena-ring", dataOffset+size)
	if err != nil {
		return nil, -1, fmt.Errorf("bridge: new ring: %w", err)
	}
	little.PutUint32(mem[magicOffset:], ringMagic)
	little.PutUint32(mem[layoutOffset:], RingLayout)
	little.PutUint32(mem[sizeOffset:], uint32(size))
	return ringOf(mem, size), fd, nil
}

// OpenRing returns the other end of a new ring. The caller keeps fd.
func OpenRing(fd int) (*Ring, error) {
	mem, err := mapShared(fd, dataOffset)
	if err != nil {
		return nil, fmt.Errorf("bridge: open ring: %w", err)
	}
	magic, layout, size := little.Uint32(mem[magicOffset:]), little.Uint32(mem[layoutOffset:]), int(little.Uint32(mem[sizeOffset:]))
	shmem.Unmap(mem)
	err = checkRingSize(size)
	switch {
	case magic != ringMagic:
		return nil, fmt.Errorf("bridge: %w: it does not start as one", ErrRing)
	case layout != RingLayout:
		return nil, fmt.Errorf("bridge: the ring has layout version %d, and this program has version %d", layout, RingLayout)
	case err != nil:
		return nil, fmt.Errorf("bridge: %w: %w", ErrRing, err)
	}
	mem, err = mapShared(fd, dataOffset+size)
	if err != nil {
		return nil, fmt.Errorf("bridge: open ring: %w", err)
	}
	return ringOf(mem, size), nil
}

func ringOf(mem []byte, size int) *Ring {
	r := &Ring{mem: mem, data: mem[dataOffset:][:size]}
	r.tail, r.head, r.waiting = r.word(tailOffset), r.word(headOffset), r.word(waitingOffset)
	return r
}

func (r *Ring) word(offset int) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&r.mem[offset])) // mem is page-aligned, and offset a multiple of 4
}

// Close unmaps the ring. Nothing of it may be used afterwards.
func (r *Ring) Close() { shmem.Unmap(r.mem) }

// Flag returns one of four shared words, 0 to 3, whose meaning is the bridge's.
// They start as 0.
func (r *Ring) Flag(i int) *atomic.Uint32 {
	if i < 0 || i >= ringFlags {
		panic(fmt.Sprintf("bridge: a ring has no flag %d", i))
	}
	return r.word(flagsOffset + i*flagSpacing)
}

// space returns the room that a record of n bytes takes.
func space(n uint32) uint32 { return (headerLen + n + line - 1) &^ (line - 1) }

// Reserve adds a record of n bytes, at most a quarter of the ring, for the caller
// to fill. It returns nil if the ring is full.
func (r *Ring) Reserve(n int) ([]byte, error) {
	if n < 0 || n > len(r.data)/4 {
		return nil, fmt.Errorf("bridge: a record of %d bytes, and the limit of this ring is %d", n, len(r.data)/4)
	}
	size, need := uint32(len(r.data)), space(uint32(n))
	at, skip := r.mine&(size-1), uint32(0)
	if at+need > size {
		skip = size - at
	}
	if r.mine+skip+need-r.theirs > size {
		head := r.head.Load()
		if head-r.theirs > r.shown-r.theirs {
			return nil, fmt.Errorf("%w: the reader is at %d, outside %d to %d", ErrRing, head, r.theirs, r.shown)
		}
		r.theirs = head
		if r.mine+skip+need-head > size {
			return nil, nil
		}
	}
	if skip > 0 {
		little.PutUint32(r.data[at:], wrapMarker)
		at = 0
	}
	little.PutUint32(r.data[at:], uint32(n))
	r.mine += skip + need
	return r.data[at+headerLen:][:n:n], nil
}

// Publish shows the reserved records to the reader. It returns their end, for
// [Ring.Await].
func (r *Ring) Publish() (mark uint32) {
	if r.shown != r.mine {
		r.shown = r.mine
		r.tail.Store(r.mine)
	}
	return r.mine
}

// Backlog returns how many bytes are published and not yet released. Any
// goroutine may call it. It is only as true as the other process is.
func (r *Ring) Backlog() int {
	head := r.head.Load()
	return int(min(r.tail.Load()-head, uint32(len(r.data))))
}

// Next returns the next record, or nil. It is good until Release. The writer can
// still change its bytes, so read each just once.
func (r *Ring) Next() ([]byte, error) {
	size := uint32(len(r.data))
	if r.mine == r.theirs {
		r.touch(r.mine) // so that its line comes over beside that of tail, not after it
		tail := r.tail.Load()
		if tail == r.mine {
			return nil, nil
		}
		if tail-r.shown > size || tail-r.shown < r.mine-r.shown || tail%line != 0 {
			return nil, fmt.Errorf("%w: the writer is at %d, and the reader at %d", ErrRing, tail, r.mine)
		}
		r.theirs = tail
		for ahead := uint32(line); ahead < min(tail-r.mine, readAhead); ahead += line {
			r.touch(r.mine + ahead)
		}
	}
	at, skip := r.mine&(size-1), uint32(0)
	n := r.word(dataOffset + int(at)).Load() // atomic, so that it is read once
	if n == wrapMarker {
		at, skip, n = 0, size-at, r.word(dataOffset).Load()
	}
	need := space(n)
	if n > size/4 || at+need > size || skip+need > r.theirs-r.mine {
		return nil, fmt.Errorf("%w: the record at %d claims %d bytes", ErrRing, r.mine, n)
	}
	r.mine += skip + need
	return r.data[at+headerLen:][:n:n], nil
}

// touch starts to fetch a line. The load is atomic so that it is not left out.
func (r *Ring) touch(position uint32) { r.word(dataOffset + int(position)&(len(r.data)-1)).Load() }

// Release gives the room of the records that Next has returned back to the writer.
func (r *Ring) Release() {
	if r.shown == r.mine {
		return
	}
	r.shown = r.mine
	r.head.Store(r.mine)
	// Await sets waiting and then reads head, so one of the two sees the other.
	if r.waiting.Load() != 0 {
		r.waiting.Store(0)
		wakeAll(r.head)
	}
}
