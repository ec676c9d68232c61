//go:build linux && ibverbs

package main

// #include "verbs.h"
import "C"

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"unsafe"

	"github.com/verbena/verbena/verbs"
)

// unacknowledged counts the events of an object that the program has taken.
type unacknowledged struct {
	mu    sync.Mutex
	count int
	none  chan struct{} // made by wait, and closed when count has come to 0
}

func (u *unacknowledged) add(n int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.count += n
	if u.count <= 0 && u.none != nil {
		close(u.none)
		u.none = nil
	}
}

func (u *unacknowledged) wait() {
	u.mu.Lock()
	if u.count <= 0 {
		u.mu.Unlock()
		return
	}
	none := make(chan struct{})
	u.none = none
	u.mu.Unlock()
	<-none
}

// asyncEvent is an event of an object, or else of a port or the device.
type asyncEvent struct {
	kind   verbs.EventType
	object *object
	port   uint8
}

// forwardEvents runs until the context closes.
func (ctx *verbsContext) forwardEvents() {
	var last verbs.EventType
	for {
		event, err := ctx.hca.NextEvent(context.Background())
		switch {
		case err == nil:
			ctx.forward(event)
			last = event.Type
		case errors.Is(err, verbs.ErrEventsLost):
		case errors.Is(err, verbs.ErrRemoved) && last != verbs.EventDeviceFatal:
			ctx.async.Push(asyncEvent{kind: verbs.EventDeviceFatal})
			return
		default:
			return
		}
	}
}

func (ctx *verbsContext) forward(event verbs.Event) {
	var about verbs.Object
	switch {
	case event.CQ != nil:
		about = event.CQ
	case event.QP != nil:
		about = event.QP
	case event.SRQ != nil:
		about = event.SRQ
	}
	// Under the lock, so that release finds the event in the queue, or else it never gets there.
	ctx.mu.Lock()
	defer ctx.mu.Unlock()
	o := ctx.named[about]
	if about == nil || o != nil {
		ctx.async.Push(asyncEvent{kind: event.Type, object: o, port: event.Port})
	}
}

//export verbena_take_async_event
func verbena_take_async_event(c *C.struct_ibv_context, out *C.struct_ibv_async_event) C.long {
	ctx, err := findContext(c)
	if err != nil {
		return status(err)
	}
	event, ok := ctx.async.Pop(func(event asyncEvent) {
		if event.object != nil {
			event.object.events.add(1)
		}
	})
	if !ok {
		return -C.long(syscall.EAGAIN)
	}
	*out = C.struct_ibv_async_event{event_type: C.enum_ibv_event_type(event.kind)}
	if event.object != nil {
		*union[uintptr](&out.element) = uintptr(event.object.memory)
	} else {
		*union[C.int](&out.element) = C.int(event.port)
	}
	return 0
}

//export verbena_ack_async_event
func verbena_ack_async_event(event *C.struct_ibv_async_event) C.long {
	switch verbs.EventType(event.event_type) {
	case verbs.EventCQError, verbs.EventSRQError, verbs.EventSRQLimit, verbs.EventQPFatal, verbs.EventQPInvalidRequest,
		verbs.EventQPAccessError, verbs.EventEstablished, verbs.EventSQDrained, verbs.EventPathMigrated,
		verbs.EventMigrationError, verbs.EventLastWQE:
		o, err := find[object]((*byte)(*union[unsafe.Pointer](&event.element)))
		if err == nil {
			o.events.add(-1)
		}
		return status(err)
	default:
		return 0
	}
}
