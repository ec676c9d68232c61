//go:build amd64 || arm64

package queue

import (
	"encoding/binary"
	"math/bits"
	"unsafe"

	"github.com/verbena/verbena/drivers/uverbs/mmio"
	"github.com/verbena/verbena/verbs/driver"
)

const (
	segmentSize      = 16
	blockSize        = 64
	segmentsPerBlock = blockSize / segmentSize

	// endKey, as the key of a data segment, ends a receive's scatter list.
	endKey = 0x100
	// inlineBit, in the length of a data segment, says that the data follows.
	inlineBit    = 1 << 31
	inlineHeader = 4
)

// segment is the unit of a WQE.
type segment [segmentSize]byte

func (s *segment) set(high, low uint64) {
	binary.BigEndian.PutUint64(s[:8], high)
	binary.BigEndian.PutUint64(s[8:], low)
}

// point makes s a data segment. The device reads a length of 0 as 2^31, so the
// SGE must not be empty.
func (s *segment) point(sge *driver.SGE) {
	s.set(pair(sge.Length&^inlineBit, sge.LKey), sge.Addr)
}

// scatter writes the list of a receive into the segments of its WQE.
func scatter(wqe []segment, sgl []driver.SGE) {
	n := 0
	for i := range sgl {
		if sgl[i].Length != 0 {
			wqe[n].point(&sgl[i])
			n++
		}
	}
	if n < len(wqe) {
		wqe[n].set(endKey, 0)
	}
}

func pair(high, low uint32) uint64 { return uint64(high)<<32 | uint64(low) }

// view returns mem as a slice of T, which holds no pointers. Rings are aligned
// to a basic block at least.
func view[T any](mem []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(mem))), uintptr(len(mem))/unsafe.Sizeof(*new(T)))
}

// Record is a doorbell record: two counters in host memory that the device reads.
type Record [2]uint32

// The words of a Record.
const (
	recordRecv, recordSend    = 0, 1 // of a QP; an SRQ has only the first
	recordConsumed, recordArm = 0, 1 // of a CQ
)

// publish sets a word, after all earlier loads and stores.
func (r *Record) publish(word int, value uint32) {
	if plainStoreReleases {
		r[word] = big(value)
	} else {
		mmio.Publish32(&r[word], big(value))
	}
}

// big converts between a number and the word that holds it big-endian.
func big(word uint32) uint32 { return bits.ReverseBytes32(word) }
