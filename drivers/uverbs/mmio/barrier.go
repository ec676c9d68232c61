//go:build amd64 || arm64

package mmio

// ToDevice makes the device see earlier stores to memory before later ones.
func ToDevice()

// FromDevice keeps later loads from memory that the device writes behind
// earlier ones. It follows the check that an entry is valid.
func FromDevice()

// Publish32 stores an index or a doorbell record in memory that the device
// reads, in one piece, and after all earlier loads and stores: what the index
// hands over has been written, or read, by then.
//
//go:noescape
func Publish32(p *uint32, value uint32)

// Observe32 loads an index that the device writes, in one piece, and before all
// later loads.
//
//go:noescape
func Observe32(p *uint32) uint32

// Store32 writes a register in an uncached mapping with one 32-bit store, after
// all earlier stores to memory. A write-combining mapping needs more.
//
//go:noescape
func Store32(register *uint32, value uint32)
