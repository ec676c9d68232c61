//go:build !race

package dma

// Copy copies to or from registered memory.
func Copy(dst, src []byte) { copy(dst, src) }
