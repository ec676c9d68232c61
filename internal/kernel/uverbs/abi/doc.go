// Package abi holds the structs and numbers of the kernel's uverbs ABI, and no
// behaviour.
//
// The blank first field of each struct names its C counterpart in a tag. A test
// compiles the kernel's headers and compares every offset and size; package
// layout does the same for a driver's own structs.
package abi

import (
	"encoding/binary"
	"unsafe"
)

// Bytes returns the memory of v, which must hold no pointer.
func Bytes[T any](v *T) []byte {
	// The slice covers exactly *v, and keeps it alive.
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
}

// BigEndian32 converts between a number and the word that holds it big-endian.
func BigEndian32(v uint32) uint32 { return binary.BigEndian.Uint32(Bytes(&v)) }
