//go:build linux && (amd64 || arm64)

package model

import "github.com/verbena/verbena/internal/rig/fakekernel"

// ring is an array of entries in a program's memory.
type ring struct {
	addr            uint64
	entries, stride uint32
}

func (r ring) size() uint64 { return uint64(r.entries) * uint64(r.stride) }

// entry returns the address of the entry at a position, which wraps around.
func (r ring) entry(position uint32) uint64 {
	return r.addr + uint64(position%r.entries)*uint64(r.stride)
}

// read returns n entries from a position on, or nil if the program has died.
func (r ring) read(o *fakekernel.Object, position, n uint32) []byte {
	b := make([]byte, n*r.stride)
	split := min(n, r.entries-position%r.entries) * r.stride
	if o.Context.Memory.Read(r.entry(position), b[:split]) != nil || o.Context.Memory.Read(r.addr, b[split:]) != nil {
		return nil
	}
	return b
}
