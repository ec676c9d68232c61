//go:build !race

package transport

// dma copies to or from registered memory.
func dma(dst, src []byte) { copy(dst, src) }
