//go:build !race

package dma

import (
	"sync/atomic"
	"unsafe"
)

// Copy copies to or from registered memory.
func Copy(dst, src []byte) {
	if n := min(len(dst), len(src)); n >= wideFrom && canFold && (n <= wideUpTo || skewed(dst, src)) {
		wideCopy(dst[:n], src[:n])
		return
	}
	copy(dst, src)
}

// From wideFrom bytes on, Go copies by REP MOVSQ. That runs at half speed if the
// slices are skewed, as a payload behind 12 bytes of header is. It also does not
// ask ahead for lines that another processor holds, as a ring's reader does.
const wideFrom, wideUpTo = 2 << 10, 16 << 10

// skewed only looks at the addresses.
func skewed(a, b []byte) bool {
	return (uintptr(unsafe.Pointer(&a[0]))^uintptr(unsafe.Pointer(&b[0])))%8 != 0
}

func storeWord(dst *uint64, word uint64) { atomic.StoreUint64(dst, word) }
