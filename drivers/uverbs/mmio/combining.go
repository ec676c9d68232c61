//go:build amd64 || arm64

package mmio

// Block is what a processor can send to a device as one write.
type Block = [64]byte

// Ring64 stores a doorbell record in memory, after all earlier stores, and then
// writes a register with one 64-bit store. The register may be in a
// write-combining mapping: the store has left the processor on return.
//
// This is one function because a goroutine can move to another processor
// between two, and a fence flushes only the processor that it runs on.
//
//go:noescape
func Ring64(record *uint32, count uint32, register *uint64, value uint64)

// RingBlocks is as [Ring64], but writes n blocks, at least one, with 64-bit
// stores in rising order. They are those from first on, in a ring that goes on
// at start after last.
//
//go:noescape
func RingBlocks(record *uint32, count uint32, register *Block, first, start, last *Block, n int)
