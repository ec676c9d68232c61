//go:build amd64 || arm64

package queue

import (
	"fmt"
	"math/bits"

	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// Limits is what a device says of its work queues.
type Limits struct {
	SendWQE, RecvWQE int // bytes in one WQE
	SendBlocks       int // basic blocks in a send queue
}

const (
	// maxWQE is the size of the longest send WQE, whatever room the device has:
	// the control segment has 6 bits for the number of segments.
	maxWQE = 63 * segmentSize
	// maxReadWQE is that of the longest read.
	maxReadWQE = 512
)

// SendShape is the size of a send queue.
type SendShape struct {
	Blocks             int // a power of two
	Depth, SGE, Inline int
}

// Bytes returns the size of the ring.
func (s SendShape) Bytes() int { return s.Blocks * blockSize }

// headroom returns the bytes that a QP sets aside in each WQE before the data.
func headroom(kind driver.QPType) int {
	switch kind {
	case driver.UD:
		return dataOffset(kind)
	case xrc.TypeSend:
		return segmentSize + bindSegments*segmentSize
	}
	return bindSegments * segmentSize
}

// dataOffset returns the most bytes that a request with data has before them.
func dataOffset(kind driver.QPType) int {
	switch kind {
	case driver.UD:
		return segmentSize + len(Address{})*segmentSize
	case xrc.TypeSend:
		return 3 * segmentSize // control, the SRQ, and the remote address
	}
	return 2 * segmentSize
}

// dataRoom returns the bytes for SGEs or inline data in a slot of that size.
func dataRoom(kind driver.QPType, slot int) int {
	return min(slot-headroom(kind), maxWQE-dataOffset(kind))
}

// SendShape returns the smallest send queue that has at least that size. Every
// request gets room for the largest, so a queue is full by count alone.
func (l Limits) SendShape(kind driver.QPType, size driver.QPCap) (SendShape, error) {
	sges, depth := max(size.SendSGE, 1), max(size.SendDepth, 1)
	room := dataRoom(kind, l.SendWQE)
	if most := room / segmentSize; sges > most {
		return SendShape{}, fmt.Errorf("%w: SendSGE is %d, and the most is %d", driver.ErrLimit, sges, most)
	}
	if most := room - inlineHeader; size.Inline > most {
		return SendShape{}, fmt.Errorf("%w: Inline is %d, and the most is %d", driver.ErrLimit, size.Inline, most)
	}
	blocks := (headroom(kind) + max(sges*segmentSize, inlineHeader+size.Inline) + blockSize - 1) / blockSize
	if most := l.SendBlocks / blocks; depth > most {
		return SendShape{}, fmt.Errorf("%w: SendDepth is %d, and with SendSGE %d and Inline %d the most is %d",
			driver.ErrLimit, depth, sges, size.Inline, most)
	}
	ring := powerOfTwo(depth * blocks)
	return SendShape{Blocks: ring, Depth: ring / blocks, SGE: sges, Inline: dataRoom(kind, blocks*blockSize) - inlineHeader}, nil
}

// Describe cuts the limits of a device down to what every type of QP can have.
// The kernel's own take no account of the headroom.
func (l Limits) Describe(attr *driver.DeviceAttr) {
	head, room := headroom(xrc.TypeSend), dataRoom(xrc.TypeSend, l.SendWQE)
	attr.MaxInline = room - inlineHeader
	attr.MaxSGE = min(attr.MaxSGE, room/segmentSize, l.RecvWQE/segmentSize)
	attr.MaxReadSGE = min(attr.MaxReadSGE, attr.MaxSGE, (maxReadWQE-dataOffset(xrc.TypeSend))/segmentSize)
	attr.MaxQPDepth = min(attr.MaxQPDepth, l.SendBlocks/((head+segmentSize+blockSize-1)/blockSize))
	attr.MaxSRQSGE = min(attr.MaxSRQSGE, l.RecvWQE/segmentSize-1)
	attr.MaxSRQDepth = min(attr.MaxSRQDepth, 1<<16-1) // a CQE has 16 bits for the index
}

// RecvShape is the size of a receive queue, shared or not.
type RecvShape struct {
	WQEs       int // a power of two
	Shift      int // a WQE has 2^Shift bytes
	Depth, SGE int
}

// Bytes returns the size of the ring.
func (s RecvShape) Bytes() int { return s.WQEs << s.Shift }

// NewRecvShape returns the smallest receive queue that has at least that size.
// It fills whole basic blocks, since the send queue follows it.
func NewRecvShape(depth, sges int) RecvShape {
	sges = powerOfTwo(sges)
	wqes := max(powerOfTwo(depth), segmentsPerBlock/sges)
	return RecvShape{WQEs: wqes, Shift: log2(sges * segmentSize), Depth: wqes, SGE: sges}
}

// NewSharedShape returns the smallest SRQ that has at least that size. A link
// takes one segment of each WQE, and one WQE always stays free to be linked to.
func NewSharedShape(depth, sges int) RecvShape {
	segments, wqes := powerOfTwo(max(sges, 1)+1), powerOfTwo(depth+1)
	return RecvShape{WQEs: wqes, Shift: log2(segments * segmentSize), Depth: wqes - 1, SGE: segments - 1}
}

// CompletionBytes returns the size of the ring of a CQ of at least that depth.
// One entry is kept for the mark of a resize.
func CompletionBytes(depth int) int { return powerOfTwo(depth+1) * EntrySize }

// powerOfTwo returns the least that is not below n.
func powerOfTwo(n int) int { return 1 << log2(max(n, 1)) }

func log2(n int) int { return bits.Len(uint(n - 1)) }
