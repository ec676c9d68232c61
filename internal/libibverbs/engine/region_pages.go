//go:build linux && ibverbs

package main

// #include "regions.h"
import "C"

import (
	"runtime/cgo"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/verbena/verbena/internal/libibverbs/pinning"
	"github.com/verbena/verbena/verbs"
)

var pageTable = sync.OnceValues(pinning.NewTable)

// keepPages has a new region keep its pages, unless the device sees to that.
func (r *region) keepPages(d *device) error {
	if d.attr.Features&verbs.FeatureRedirect == 0 {
		return nil
	}
	table, err := pageTable()
	if err != nil {
		return err
	}
	atomic.StorePointer((*unsafe.Pointer)(unsafe.Pointer(&d.c.watched)), table.View()) // the library reads it without a lock
	r.pages = table.Add(r.MR, r.Bytes())
	r.abandoned = func() { _ = r.deregister() } // its context has closed it
	return nil
}

// update is [pinning.Region.Update] on any device.
func (r *region) update(mem []byte, call func() error) error {
	if r.pages == nil {
		return call()
	}
	return r.pages.Update(mem, call)
}

//export verbena_begin_change
func verbena_begin_change(kind C.int, start, end C.uintptr_t) C.long {
	table, err := pageTable()
	if err != nil {
		return status(err)
	}
	return C.long(cgo.NewHandle(table.Begin(pinning.Kind(kind), uintptr(start), uintptr(end))))
}

//export verbena_end_change
func verbena_end_change(number C.long, now C.uintptr_t) C.long {
	handle := cgo.Handle(number)
	handle.Value().(*pinning.Change).End(uintptr(now))
	handle.Delete()
	return 0
}
