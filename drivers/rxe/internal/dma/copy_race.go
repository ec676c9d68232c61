//go:build race

package dma

import "unsafe"

// Copy copies to or from registered memory, unseen by the race detector, as a
// NIC does. What orders these accesses with the application's may be a packet,
// or a message through another process, and the detector knows of neither.
//
//go:norace
//go:nocheckptr
func Copy(dst, src []byte) {
	i, n := 0, min(len(dst), len(src))
	for ; i+8 <= n; i += 8 {
		// Both slices have 8 more bytes, and every target that has a race
		// detector allows unaligned access.
		*(*uint64)(unsafe.Pointer(&dst[i])) = *(*uint64)(unsafe.Pointer(&src[i]))
	}
	for ; i < n; i++ {
		dst[i] = src[i]
	}
}
