//go:build !linux

package memprobe

// Check accepts all memory: only Linux can be asked.
func Check(mem []byte, writable bool) error { return nil }
