package shm

import (
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/internal/spin"
)

const (
	// A frame is published when it is this long, so that the receiver can start.
	publishAt = 8 << 10
	// Payloads of this length and more are put on a cache line.
	alignFrom = 1 << 10
	// recallWait bounds the wait for a receiver that is in mid-copy. One that
	// takes longer is not running, and finds out when it is.
	recallWait = 2 * time.Millisecond
)

// writer is the sending end of a ring.
type writer struct {
	ring
	head      uint64 // where the open frame starts, counted from the ring's creation
	used      int    // of the open frame, or 0
	limit     int    // up to which it can grow with no more checks, or 0
	cleared   uint64 // a later place where the length of a frame is already 0
	consumed  uint64 // the last that was read of tail
	published bool   // since the owner last cleared it
	loans     []loan
	overflows uint64
}

// loan is a lent payload that the receiver may not have copied yet.
type loan struct {
	frame  uint64
	state  *atomic.Uint32
	lender uint32
	region *link.Region
}

// reserve returns the body of a new record, in which offset aligned is on a cache
// line unless it is 0. It returns nil if the ring is full.
func (w *writer) reserve(kind uint32, length, aligned int) []byte {
	need := word + line + word + length + slack // with the frame's length, and a skip record
	if w.used >= publishAt || int(w.head%dataLen)+w.used+need > dataLen {
		w.publish()
		if left := dataLen - int(w.head%dataLen); need > left {
			if !w.hasRoom(left + need) {
				return nil
			}
			w.advance(wrapFrame, left)
		}
	}
	if !w.hasRoom(w.used + need) {
		return nil
	}
	w.used = max(w.used, word)
	if skip := -(w.used + word + aligned) & (line - 1); aligned != 0 && skip != 0 {
		w.extend(recordSkip, skip-word)
	}
	w.limit = min(publishAt, dataLen-int(w.head%dataLen)-slack, dataLen-int(w.head-w.consumed)-slack)
	return w.extend(kind, length)
}

// slack is kept free after a frame: the rest of its last line, and two more.
const slack = 3 * line

// extend adds a record to the open frame, which has room for it.
func (w *writer) extend(kind uint32, length int) []byte {
	record := w.data[int(w.head%dataLen)+w.used:][:word+length]
	native.PutUint32(record, kind<<kindShift|uint32(length))
	w.used += len(record)
	return record[word:]
}

func (w *writer) hasRoom(n int) bool {
	if w.head+uint64(n)-w.consumed <= dataLen {
		return true
	}
	if tail := w.tail.Load(); tail > w.consumed && tail <= w.head {
		// The states of these loans are about to be overwritten.
		w.consumed, w.loans = tail, slices.DeleteFunc(w.loans, func(l loan) bool { return l.frame < tail })
	}
	return w.head+uint64(n)-w.consumed <= dataLen
}

func (w *writer) publish() {
	if w.used > 0 {
		short := w.used <= line
		if w.advance(uint32(w.used), roundUp(w.used)); short {
			// The next frame is likely as short. Fetching the line after it now
			// spares that frame the wait.
			w.cleared = w.head + line
			native.PutUint32(w.data[w.cleared%dataLen:], 0)
		}
	}
}

func (w *writer) advance(length uint32, by int) {
	next := w.head + uint64(by)
	if next != w.cleared {
		native.PutUint32(w.data[next%dataLen:], 0)
	}
	// This store releases the frame, and comes before the load of sleeping.
	wordAt(w.data, int(w.head%dataLen)).Store(length)
	w.head, w.used, w.limit, w.published = next, 0, 0, true
}

// reservePacket is reserve for a packet with a payload of that size.
func (w *writer) reservePacket(h *wire.Header, size int) []byte {
	aligned := 0
	if size >= alignFrom {
		aligned = h.Opcode.HeaderLen()
	}
	body := w.reserve(recordPacket, h.Len(size), aligned)
	if body == nil {
		w.overflows++
	}
	return body
}

func (w *writer) lend(h *wire.Header, lender uint32, region *link.Region, data []byte) {
	body := w.reserve(recordLoan, loanLen+h.Len(0), 0)
	if body == nil {
		w.overflows++
		return
	}
	// data lies within the region, which is not on the Go heap.
	offset := uintptr(unsafe.Pointer(&data[0])) - uintptr(unsafe.Pointer(&region.Mem[0]))
	native.PutUint32(body, link.LoanOffered)
	native.PutUint32(body[4:], uint32(len(data)))
	native.PutUint64(body[8:], region.ID)
	native.PutUint64(body[16:], uint64(offset))
	h.Encode(body[loanLen:], 0)
	if len(w.loans) == cap(w.loans) {
		w.loans = slices.DeleteFunc(w.loans, func(l loan) bool { return l.state.Load() >= link.LoanReturned })
	}
	w.loans = append(w.loans, loan{w.head, wordAt(body, 0), lender, region})
}

// recall takes back the loans that match.
func (w *writer) recall(match func(loan) bool) {
	var start time.Time
	w.loans = slices.DeleteFunc(w.loans, func(l loan) bool {
		if !match(l) {
			return false
		}
		if !l.state.CompareAndSwap(link.LoanOffered, link.LoanRecalled) && start.IsZero() {
			start = time.Now()
		}
		for l.state.Load() == link.LoanInUse && time.Since(start) < recallWait {
			spin.Yield()
		}
		l.state.CompareAndSwap(link.LoanInUse, link.LoanRecalled)
		return true
	})
}
