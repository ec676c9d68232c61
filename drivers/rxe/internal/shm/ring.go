package shm

import (
	"encoding/binary"
	"sync/atomic"
	"unsafe"
)

// A ring is a page of control words, and then frames. A frame is what one flush
// published. It starts on a cache line with its length, which is written last,
// so a short message and the news of it cross between processors in one line. The
// sender zeroes the next frame's length first. Then come records: a word of kind
// and length, and a body. Words are in the host's byte order.
const (
	dataOffset = 4096
	dataLen    = 2 << 20
	ringLen    = dataOffset + dataLen

	tailOffset     = 0   // uint64: how much the receiver has consumed
	sleepingOffset = 128 // uint32: the receiver wants to be woken

	line      = 64
	word      = 4
	wrapFrame = 1 // in place of a length: the next frame is at the start

	kindShift  = 24
	lengthMask = 1<<kindShift - 1
)

// The kinds of record.
const (
	recordPacket = iota + 1
	recordSkip   // padding, which puts a long payload on a cache line
	recordTrain  // a packet whose payload is a train
	recordLoan   // state (4), size (4), region (8), offset (8), and the headers
)

const loanLen = 24

var native = binary.NativeEndian

type ring struct {
	mem      []byte
	data     []byte
	tail     *atomic.Uint64
	sleeping *atomic.Uint32
}

func newRing(mem []byte) ring {
	// mem is page-aligned, so these words are aligned too.
	return ring{mem, mem[dataOffset:ringLen], (*atomic.Uint64)(unsafe.Pointer(&mem[tailOffset])), wordAt(mem, sleepingOffset)}
}

// wordAt returns a word that both processes use. Every offset in a ring is a
// multiple of 4, or is checked to be.
func wordAt(b []byte, offset int) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&b[offset : offset+word][0]))
}

func roundUp(n int) int { return (n + line - 1) &^ (line - 1) }
