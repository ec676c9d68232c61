//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

// Context is one opening of the device by a program.
type Context struct {
	Memory *Memory
	State  any // the model's

	kernel *Kernel
	// file is a memfd. The program has another description of it, which holds a
	// lock, so the lock goes when its last descriptor and mapping do.
	file   int
	id     fileID
	caller caller // of the command in progress

	hca        driver.Handle // nil before GET_CONTEXT and after removal
	objects    map[uint32]*Object
	nextHandle uint32
	async      *stream
	channels   []*stream
	events     chan driver.Event
	stopEvents func()
}

func (k *Kernel) open(c caller) (int, error) {
	memory, err := openMemory(c.tid)
	if err != nil {
		return 0, err
	}
	file, err := unix.MemfdCreate(nodeName, unix.MFD_CLOEXEC)
	if err != nil {
		return 0, errors.Join(err, memory.file.Close())
	}
	// If a later step fails, nothing holds the lock, and the next pump cleans up.
	k.contexts = append(k.contexts, &Context{Memory: memory, kernel: k, file: file, id: identify(file), objects: map[uint32]*Object{}})
	if k.config.PlainUAR {
		if err := unix.Ftruncate(file, 1<<48); err != nil {
			return 0, err
		}
	}
	theirs, err := reopen(file, unix.O_RDWR)
	if err != nil {
		return 0, err
	}
	if err := unix.FcntlFlock(uintptr(theirs), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return 0, errors.Join(err, unix.Close(theirs))
	}
	return c.give(theirs)
}

// reopen returns a new description of an open file.
func reopen(fd, flags int) (int, error) {
	return unix.Open(fmt.Sprintf("/proc/self/fd/%d", fd), flags|unix.O_CLOEXEC, 0)
}

// abandoned reports whether the program has closed the device, or died.
func (ctx *Context) abandoned() bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(uintptr(ctx.file), unix.F_OFD_GETLK, &lock) == nil && lock.Type == unix.F_UNLCK
}

func (ctx *Context) release() {
	ctx.disassociate()
	k := ctx.kernel
	k.contexts = slices.DeleteFunc(k.contexts, func(other *Context) bool { return other == ctx })
	clear(k.mappings)
	_ = unix.Close(ctx.file)
	_ = ctx.Memory.file.Close()
}

// disassociate destroys all that the context has on the device.
func (ctx *Context) disassociate() {
	if ctx.hca == nil {
		return
	}
	var err error
	for _, kind := range []Kind{AH, MW, QP, SRQ, CQ, MR, XRCD, PD} { // users before what they use
		for _, o := range ctx.Objects(kind) {
			err = errors.Join(err, o.leaveGroups(), o.destroy())
		}
	}
	ctx.stopEvents()
	if err = errors.Join(err, ctx.kernel.verbs.CloseContext(ctx.hca)); err != nil {
		ctx.kernel.t.Errorf("fakekernel: cleaning up after a program: %v", err)
	}
	for _, s := range append(ctx.channels, ctx.async) {
		s.close()
	}
	ctx.hca, ctx.async, ctx.channels = nil, nil, nil
}

// Objects returns the context's objects of one kind, oldest first.
func (ctx *Context) Objects(kind Kind) []*Object {
	var list []*Object
	for _, handle := range slices.Sorted(maps.Keys(ctx.objects)) {
		if o := ctx.objects[handle]; o.Kind == kind {
			list = append(list, o)
		}
	}
	return list
}

// Event raises an asynchronous event of a port, or with port 0 of the device.
func (ctx *Context) Event(event driver.EventType, port uint8) {
	if ctx.async != nil {
		ctx.async.send(abi.Bytes(&abi.AsyncEventDesc{Element: uint64(port), EventType: uint32(event)}), nil)
	}
}

// forwardEvents passes on what the backend has raised.
func (ctx *Context) forwardEvents() {
	for ctx.hca != nil && len(ctx.events) > 0 {
		switch event := <-ctx.events; {
		case event.Cookie == 0:
			ctx.Event(event.Type, event.Port)
		case event.Type == driver.EventCQError: // drain finds the overrun itself
		case ctx.kernel.cookies[event.Cookie] != nil:
			ctx.kernel.cookies[event.Cookie].Event(event.Type)
		}
	}
}

// background runs step until it fails or stop is called, which waits for it. A
// step must not take the kernel's lock, because stop is called under it.
func background(step func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			if step(ctx) != nil {
				return
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

func getContext(c *Command, _ *abi.GetContext, resp *abi.GetContextResp) error {
	ctx, k := c.Context, c.Context.kernel
	hca, err := k.verbs.OpenContext()
	if err != nil {
		return err
	}
	async, fd, err := newStream(ctx.caller)
	if err != nil {
		return errors.Join(err, k.verbs.CloseContext(hca))
	}
	events := make(chan driver.Event, 256)
	ctx.hca, ctx.async, ctx.events = hca, async, events
	ctx.stopEvents = background(func(life context.Context) error {
		event, err := k.verbs.NextEvent(life, hca)
		if err != nil {
			return err
		}
		select {
		case events <- event:
			k.poke()
		case <-life.Done():
		}
		return nil
	})
	resp.AsyncFD, resp.NumCompVectors = uint32(fd), uint32(max(k.attr.CompletionVectors, 1))
	return nil
}
