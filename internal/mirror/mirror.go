// Package mirror lets the userspace device serve memory that lives in another
// process, as the device models of the fake kernel need.
//
// The owner registers a local copy as an ordinary region. The device asks [At]
// when it registers a region, and brackets its accesses:
//
//	far.Fetch(b) // before it reads b, a part of the region
//	far.Store(b) // after it has written b
//
// Both do nothing on a nil Region, which is what ordinary memory has.
package mirror

import (
	"io"
	"sync"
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

var regions sync.Map // the first byte of a local copy → *Region

// New declares local, which is not empty, a copy of the bytes at addr in source.
func New(local []byte, source Source, addr uint64) *Region {
	r := &Region{local, source, addr}
	regions.Store(unsafe.Pointer(&local[0]), r)
	return r
}

// Forget undoes [New].
func (r *Region) Forget() { regions.Delete(unsafe.Pointer(&r.local[0])) }

// At returns the Region whose local copy starts at first, or nil.
func At(first unsafe.Pointer) *Region {
	found, _ := regions.Load(first)
	r, _ := found.(*Region)
	return r
}

// Fetch brings b, a part of the local copy, up to date.
func (r *Region) Fetch(b []byte) {
	if r != nil {
		r.move(b, Source.ReadAt)
	}
}

// Store writes b, a part of the local copy, to the original.
func (r *Region) Store(b []byte) {
	if r != nil {
		r.move(b, Source.WriteAt)
	}
}

// move ignores errors: a device that works on the pinned pages of a process
// that has unmapped them, or died, notices nothing either.
func (r *Region) move(b []byte, op func(Source, []byte, int64) (int, error)) {
	if len(b) > 0 {
		offset := uintptr(unsafe.Pointer(&b[0])) - uintptr(unsafe.Pointer(&r.local[0])) // b lies within local
		_, _ = op(r.source, b, int64(r.addr+uint64(offset)))
	}
}
