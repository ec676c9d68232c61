package device

import (
	"os"
	"structs"
)

// PageSize is the size of the pages through which the device sees memory. They
// are the guest's, so 4 KiB on amd64.
var PageSize = os.Getpagesize()

// MaxPages is how many pages one directory holds, for a ring or a region.
const MaxPages = 512 * 512

// MaxQPPages is how many pages the rings of a QP may have. The device's command
// has 16 bits for the count, and the kernel cuts a larger one without a word.
const MaxQPPages = 1<<16 - 1

// Pages returns how many pages a range touches.
func Pages(addr, length uint64) uint64 {
	_, within := Locate(addr)
	return (within + length + uint64(PageSize) - 1) / uint64(PageSize)
}

// Locate returns where a device offset lies in a page directory.
func Locate(offset uint64) (page, within uint64) {
	return offset / uint64(PageSize), offset % uint64(PageSize)
}

// Offset undoes Locate.
func Offset(page, within uint64) uint64 { return page*uint64(PageSize) + within }

// Indexes is the state of one ring. The first page of a buffer has two: that of
// a send queue, and then that of a receive queue, an SRQ or a CQ.
type Indexes struct {
	_        structs.HostLayout
	ProdTail uint32
	ConsHead uint32
}

// The places of the two Indexes.
const (
	SendIndexes = 0
	RecvIndexes = 1
)

// Depth is the number of slots of a ring, a power of two. An index runs to twice
// that, so that a full ring differs from an empty one.
type Depth uint32

// Add returns the index n places after index.
func (d Depth) Add(index, n uint32) uint32 { return (index + n) & (2*uint32(d) - 1) }

// Slot returns the slot that an index stands for.
func (d Depth) Slot(index uint32) int { return int(index & (uint32(d) - 1)) }

// Used returns the number of entries from head to tail. ok is false if no ring
// of this depth can have those indexes.
func (d Depth) Used(head, tail uint32) (n uint32, ok bool) {
	n = d.Add(tail, -head)
	return n, head|tail < 2*uint32(d) && n <= uint32(d)
}
