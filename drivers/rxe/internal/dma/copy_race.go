//go:build race

package dma

import (
	"sync/atomic"
	"unsafe"
)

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

// storeWord is an aligned store that the race detector does not see. Its atomics would
// be seen, and a fault inside them could not be recovered from.
//
//go:norace
func storeWord(dst *uint64, word uint64) {
	var fence atomic.Uint32
	fence.Store(1) // orders the earlier copies before the word
	*dst = word
}
