package shm

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/verbena/verbena/drivers/rxe/internal/dma"
	"github.com/verbena/verbena/drivers/rxe/internal/queue"
)

// A ring holds frames, and a frame the records that were published together. It
// starts on a cache line with a word that is stored last, and has its length and a
// tag made of its position. So a short message and the news of it cross between
// processors in one line, and the reader writes nothing to the ring.
//
// A position counts lapLen for each time round, however early the writer turns. It
// turns after one page, until a backlog makes it use more.
const (
	lapLen      = 1 << 19
	frameHeader = 8
	turnMark    = 1 // in place of a length: the next frame is at the start
	// A frame is published when it is this long, so that the reader can start.
	publishAt   = 2 << 10
	firstExtent = 4 << 10
	// A ring grows beyond this only if it is widened.
	narrowExtent = 96 << 10
)

var native = binary.NativeEndian

func offsetOf(position uint32) int { return int(position % lapLen) }

func nextLap(position uint32) uint32 { return position&^(lapLen-1) + lapLen + uint32(ringStart) }

func tagOf(position uint32) uint32 { return position | 1 }

func roundToLine(n int) int { return (n + line - 1) &^ (line - 1) }

func headerAt(data []byte, position uint32) *atomic.Uint64 {
	return overlay[atomic.Uint64](data[offsetOf(position):])
}

// writer is the writing end of a ring. The line at head is always its own.
type writer struct {
	data  []byte
	state *ringState

	head   uint32 // the position of the open frame
	end    int    // the offset at which that frame ends so far
	limit  int    // up to which it can grow with no more checks
	extent int    // how much of data is in use
	most   int    // up to which that may grow
	tail   uint32 // the reader's position, as last seen
	// Up to these offsets, nothing that the last lap has left looks like a frame of this
	// one, and nothing that this lap has left like one of the next.
	harmless, inspected int
	lastLength          int // of a frame
	wasFull             bool
	published           bool // since the owner last cleared it

	loans []loan // that the reader may not have copied yet, oldest first
}

type loan struct {
	region *queue.Region
	frame  uint32 // the last that lends from it
}

func newWriter(data []byte, state *ringState) writer {
	start := uint32(ringStart)
	return writer{
		data: data, state: state, head: start, end: ringStart + frameHeader, inspected: ringStart, tail: start,
		extent: firstExtent, most: min(len(data), narrowExtent),
	}
}

// widen lets the ring grow to all of its memory.
func (w *writer) widen() { w.most = len(w.data) }

func (w *writer) isWide() bool { return w.most > narrowExtent }

// reserve returns room for a record of n bytes, or nil if the ring is full. The
// record is added by commit.
func (w *writer) reserve(n int) []byte {
	if !w.hasRoom(n) && !w.makeRoom(n) {
		return nil
	}
	return w.data[w.end : w.end+n]
}

func (w *writer) hasRoom(n int) bool { return w.end+n <= w.limit }

func (w *writer) commit(n int) { w.end += n }

// discard is for room that was written to and is not committed. A later frame may
// start among those bytes.
func (w *writer) discard() { w.harmless = 0 }

// makeRoom starts a frame that has room for n bytes.
func (w *writer) makeRoom(n int) bool {
	w.publish()
	need := roundToLine(frameHeader+n) + line
	if offsetOf(w.head)+need > w.free() {
		w.readTail()
		if w.sameLap() {
			w.growOrTurn(need)
		}
	}
	at, free := offsetOf(w.head), w.free()
	if at+need > free {
		w.wasFull = true
		return false
	}
	w.limit = min(free-line, at+max(publishAt, frameHeader+n))
	return true
}

func (w *writer) sameLap() bool { return w.head/lapLen == w.tail/lapLen }

// free returns the offset up to which the writer may write.
func (w *writer) free() int {
	if w.sameLap() {
		return w.extent
	}
	return offsetOf(w.tail)
}

// growOrTurn is for a writer that is ahead of the reader in the same lap.
func (w *writer) growOrTurn(need int) {
	at, backlog := offsetOf(w.head), int(w.head-w.tail)
	canTurn := ringStart+need <= offsetOf(w.tail)
	for at+need > w.extent && w.extent < w.most && (!canTurn || w.wasFull || backlog > w.extent/4) {
		w.extent = min(2*w.extent, w.most)
		w.wasFull = false
	}
	if at+need > w.extent && canTurn {
		w.harmless = w.inspected
		w.inspected = ringStart
		w.advance(turnMark, nextLap(w.head))
	}
}

// readTail takes the reader's position, unless it cannot be, and returns the word
// above it.
func (w *writer) readTail() uint32 {
	word := w.state.tail.Load()
	if tail := uint32(word); tail-w.tail <= w.head-w.tail && offsetOf(tail) <= w.extent && tail%line == 0 {
		w.tail = tail
	}
	return uint32(word >> 32)
}

// publish lets the reader see the open frame, if that has any record.
func (w *writer) publish() {
	if length := w.end - offsetOf(w.head); length > frameHeader {
		if w.inspected == offsetOf(w.head) && (length <= line || w.isHarmless(length)) {
			w.inspected += roundToLine(length)
		}
		w.lastLength = length
		w.advance(uint32(length), w.head+uint32(roundToLine(length)))
	}
}

// isHarmless reports whether the open frame is short, and none of its lines will look
// like a frame in the next lap.
func (w *writer) isHarmless(length int) bool {
	if length > publishAt {
		return false
	}
	for at := w.head + line; at-w.head < uint32(length); at += line {
		if uint32(headerAt(w.data, at).Load()) == tagOf(at+lapLen) {
			return false
		}
	}
	return true
}

func (w *writer) advance(length, next uint32) {
	// Old bytes where the next frame will start could look like that frame. Looking at
	// them takes the line from the reader, so that is done only if they may.
	if offsetOf(next) >= w.harmless {
		if stale := headerAt(w.data, next); uint32(stale.Load()) == tagOf(next) {
			stale.Store(0)
		}
	}
	// This store releases the frame, and comes before the loads in link.ring.
	headerAt(w.data, w.head).Store(uint64(length)<<32 | uint64(tagOf(w.head)))
	w.head = next
	w.end = offsetOf(next) + frameHeader
	w.published = true
}

// noteLoan records that the open frame lends from a region.
func (w *writer) noteLoan(region *queue.Region) {
	if n := len(w.loans); n > 0 && w.loans[n-1].region == region {
		w.loans[n-1].frame = w.head
		return
	}
	if len(w.loans) == cap(w.loans) {
		w.dropReturnedLoans()
	}
	w.loans = append(w.loans, loan{region, w.head})
}

func (w *writer) dropReturnedLoans() {
	w.readTail()
	w.loans = slices.DeleteFunc(w.loans, func(l loan) bool { return l.frame-w.tail > w.head-w.tail })
}

// lends reports whether the reader has yet to copy from a region that matches.
func (w *writer) lends(matches func(*queue.Region) bool) bool {
	w.dropReturnedLoans()
	return slices.ContainsFunc(w.loans, func(l loan) bool { return matches(l.region) })
}

func anyRegion(*queue.Region) bool { return true }

// reader is the reading end of a ring.
type reader struct {
	data  []byte
	state *ringState

	head, next uint32 // the positions of the frame that is being read, and of the next
	rest       []byte // of that frame
	corrupt    bool
	frames     *uint64
}

func newReader(data []byte, state *ringState, frames *uint64) reader {
	return reader{data: data, state: state, head: uint32(ringStart), frames: frames}
}

// peek returns the records that are left of the current frame, or nil.
func (r *reader) peek() []byte {
	if len(r.rest) > 0 {
		return r.rest
	}
	return r.nextFrame()
}

func (r *reader) nextFrame() []byte {
	// This load acquires the frame.
	if word := headerAt(r.data, r.head).Load(); uint32(word) == tagOf(r.head) {
		return r.enter(int(word >> 32))
	}
	return nil
}

func (r *reader) enter(length int) []byte {
	at := offsetOf(r.head)
	switch {
	case length == turnMark && at != ringStart:
		r.head = nextLap(r.head)
		return r.nextFrame()
	case length <= frameHeader || length > len(r.data)-line-at:
		r.corrupt = true
		return nil
	}
	if length > line {
		dma.PrefetchRead(&r.data[at+line], min((length-1)/line, maxAhead))
	}
	r.rest = r.data[at+frameHeader : at+length]
	r.next = r.head + uint32(roundToLine(length))
	*r.frames++
	return r.rest
}

// consume moves past a record.
func (r *reader) consume(n int) {
	r.rest = r.rest[n:]
	if len(r.rest) == 0 {
		r.head = r.next
	}
}

// report stores the reader's position, and reports whether the writer waits for it.
func (r *reader) report(psn uint32) (awaited bool) {
	r.state.tail.Store(uint64(psn)<<32 | uint64(r.head))
	return r.state.waiting.Load() != 0 && r.state.waiting.Swap(0) != 0
}

// await asks the reader to tell of its next report. The caller then looks at the
// tail once more, since that report may have been made already.
func (w *writer) await() {
	if w.state.waiting.Load() == 0 {
		w.state.waiting.Store(1)
	}
}
