// Package mirror lets the userspace device serve memory that lives in another
// process, as the device models of the fake kernel need.
//
// The owner registers a local copy as an ordinary region, and gives the device a
// [Region] as its faults.Shadow.
package mirror

import (
	"io"
	"unsafe"
)

// Source is an address space.
type Source interface {
	io.ReaderAt
	io.WriterAt
}

// Region ties a local copy to its original.
type Region struct {
	local  []byte
	source Source
	addr   uint64
}

// New declares local, which is not empty, a copy of the bytes at addr in source.
func New(local []byte, source Source, addr uint64) *Region {
	return &Region{local, source, addr}
}

// Fetch brings b, a part of the local copy, up to date.
func (r *Region) Fetch(b []byte) { r.move(b, Source.ReadAt) }

// Store writes b, a part of the local copy, to the original.
func (r *Region) Store(b []byte) { r.move(b, Source.WriteAt) }

// move ignores errors: a device that works on the pinned pages of a process
// that has unmapped them, or died, notices nothing either.
func (r *Region) move(b []byte, op func(Source, []byte, int64) (int, error)) {
	if len(b) > 0 {
		offset := uintptr(unsafe.Pointer(&b[0])) - uintptr(unsafe.Pointer(&r.local[0])) // b lies within local
		_, _ = op(r.source, b, int64(r.addr+uint64(offset)))
	}
}
