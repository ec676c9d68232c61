// Package abi holds the structs and numbers of the kernel's uverbs ABI, and no
// behaviour.
//
// The blank first field of each struct names its C counterpart in a tag. A test
// compiles the kernel's headers and compares every offset and size; package
// layout does the same for a driver's own structs.
package abi

import "unsafe"

// Bytes returns the memory of v, which must hold no pointer.
func Bytes[T any](v *T) []byte {
	// The slice covers exactly *v, and keeps it alive.
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
}
