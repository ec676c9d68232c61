//go:build linux && ibverbs

package main

// #include <stdlib.h>
// #include "verbs.h"
import "C"

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/verbena/verbena/verbs"
)

var (
	errDestroyed = fmt.Errorf("the object is null or was destroyed: %w", syscall.EINVAL)
	errInherited = fmt.Errorf("the object belongs to the process that forked this one: %w", syscall.EACCES)
	errBadHandle = fmt.Errorf("the object's handle or context has been overwritten: %w", syscall.ENOENT)
)

// object is what the Go half of each C struct starts with.
type object struct {
	context *verbsContext
	pd      *pd            // which cannot be freed before it; may be nil
	memory  unsafe.Pointer // the C struct
	handle  C.uint32_t     // what the C struct's handle field must hold
	pinner  runtime.Pinner
	events  unacknowledged
	// abandoned, if set, is called when the context closes before the object.
	abandoned func()
}

var lastHandle atomic.Uint32

// allocate returns a zeroed C struct, with room for a link before it.
func allocate[S any]() *S {
	var zero S
	return (*S)(unsafe.Add(zeroed(C.sizeof_struct_verbena_link+int(unsafe.Sizeof(zero))), C.sizeof_struct_verbena_link))
}

// zeroed ends the process if there is no memory, as the Go heap would.
func zeroed(size int) unsafe.Pointer {
	memory := C.calloc(1, C.size_t(size))
	if memory == nil {
		panic("verbena: out of memory")
	}
	return memory
}

func linkOf[S any](c *S) *C.struct_verbena_link {
	return (*C.struct_verbena_link)(unsafe.Add(unsafe.Pointer(c), -C.sizeof_struct_verbena_link))
}

func free[S any](c *S) {
	link := linkOf(c)
	link.generation = 0
	C.free(unsafe.Pointer(link))
}

// join makes o, the first field of its struct, the Go half of c.
func join[S any](o *object, c *S) {
	o.memory = unsafe.Pointer(c)
	o.handle = C.uint32_t(lastHandle.Add(1))
	o.pinner.Pin(o) // C may hold the pointer for as long as it is pinned
	link := linkOf(c)
	link.object = unsafe.Pointer(o)
	link.generation = generation
}

// sever undoes join, and leaves the C struct allocated.
func (o *object) sever() {
	linkOf((*byte)(o.memory)).generation = 0
	o.pinner.Unpin()
}

// find returns the Go half of a C struct.
func find[T, S any](c *S) (*T, error) {
	if c == nil {
		return nil, errDestroyed
	}
	switch link := linkOf(c); link.generation {
	case generation:
		return (*T)(link.object), nil
	case 0:
		return nil, errDestroyed
	}
	return nil, errInherited
}

// check is find for a control call. The kernel knows an object by its context and its
// handle, and so refuses one in which either is wrong.
func check[T, S any](c *S, handle func(*S) C.uint32_t) (*T, error) {
	found, err := find[T](c)
	if err != nil {
		return nil, err
	}
	o := (*object)(unsafe.Pointer(found))
	context := *union[*C.struct_ibv_context](c) // the first field of each struct with a handle
	if o.handle != handle(c) || o.context.c != context {
		return nil, errBadHandle
	}
	return found, nil
}

// inherited reports whether c is the copy that a fork has made of another process's object.
func inherited[S any](c *S) bool {
	return c != nil && linkOf(c).generation != generation && linkOf(c).generation != 0
}

// adopt joins o to c, as an object of the context. Events of inner, which may be nil,
// name it from now on.
func adopt[S any](ctx *verbsContext, o *object, c *S, inner verbs.Object) {
	o.context = ctx
	join(o, c)
	ctx.mu.Lock()
	defer ctx.mu.Unlock()
	ctx.objects[o] = inner
	if inner != nil {
		ctx.named[inner] = o
	}
	if o.pd != nil {
		o.pd.users++
	}
}

// release is for an object that the device has destroyed. It waits until the program
// has acknowledged the events that it took, as libibverbs does, and frees the C struct.
func (o *object) release() {
	ctx := o.context
	ctx.mu.Lock()
	delete(ctx.named, ctx.objects[o])
	delete(ctx.objects, o)
	if o.pd != nil {
		o.pd.users--
	}
	ctx.mu.Unlock()
	ctx.async.Remove(func(event asyncEvent) bool { return event.object == o })
	o.events.wait()
	o.sever()
	free((*byte)(o.memory))
}

// destroy is the call that ends the object of c. An inherited one is the parent's, so
// only its copy is freed.
func destroy[T, S any](c *S, find func(*S) (*T, error), end func(*T) error) C.long {
	if inherited(c) {
		free(c)
		return 0
	}
	found, err := find(c)
	if err != nil {
		return status(err)
	}
	if err := end(found); err != nil {
		return status(err)
	}
	(*object)(unsafe.Pointer(found)).release()
	return 0
}

// bytesAt returns memory of the program's.
func bytesAt(addr C.uint64_t, length int) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&addr)), length)
}

// copyOut fills a struct of the program's, whose header may be older or newer than ours.
func copyOut[S any](to *S, size C.size_t, from *S) {
	out := unsafe.Slice((*byte)(unsafe.Pointer(to)), size)
	n := copy(out, unsafe.Slice((*byte)(unsafe.Pointer(from)), unsafe.Sizeof(*from)))
	clear(out[n:])
}

// union returns the member of a C union that has type T.
func union[T, U any](u *U) *T { return (*T)(unsafe.Pointer(u)) }

// copyPointer copies a pointer field of a C struct as a number. Either side may be
// uninitialised or no pointer at all, and an assignment would show both to the garbage collector.
func copyPointer[P any](to, from *P) { *union[uintptr](to) = *union[uintptr](from) }
