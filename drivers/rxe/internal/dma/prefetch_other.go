//go:build !amd64

package dma

// PrefetchWrite is a hint that only amd64 takes.
func PrefetchWrite(*byte, int) {}

// PrefetchRead is a hint that only amd64 takes.
func PrefetchRead(*byte, int) {}
