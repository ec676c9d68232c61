package crossing

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/verbena/verbena/plugin/internal/value"
)

// Request is one call of a stub's method.
type Request struct {
	Interface int
	Method    string
	Body      []byte
	Files     []int
}

// Remote is an open device as the host has it.
type Remote struct {
	Scope
	Codec value.Codec
	// Life ends when the device has gone, with a cause that wraps iface.ErrRemoved.
	Life context.Context
	// Call is bounded by the plugin's timeout, and Wait by its context.
	Call func(Request) ([]byte, error)
	Wait func(context.Context, Request) ([]byte, error)
	// Remove ends Life. Break ends the plugin too, and returns Life's cause.
	Remove func(cause error)
	Break  func(reason error) error
}

// Handler is a stub's method.
type Handler func(ctx context.Context, body []byte, files []int) ([]byte, error)

// Local is an open device as the plugin has it.
type Local struct {
	Scope
	Codec value.Codec
	// Base is the number after which handles start. With one of its own, a device does
	// not take another's handle for one of its objects.
	Base uint64
	// BeforeCall is filled while the stubs are made, and only read afterwards.
	BeforeCall []func()

	mu      sync.RWMutex
	last    uint64
	objects map[uint64]Object
}

// ErrHandle means that a handle is unknown, or is of another kind.
var ErrHandle = errors.New("no such handle")

// Object is what a handle stands for.
type Object struct {
	Kind  string
	Value any
}

// Put returns a handle for o. No handle is 0, or is used twice.
func (l *Local) Put(o Object) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.objects == nil {
		l.objects = map[uint64]Object{}
	}
	l.last++
	handle := l.Base + l.last
	l.objects[handle] = o
	return handle
}

// Get returns the object of a handle, which must be of that kind.
func (l *Local) Get(kind string, handle uint64) (any, error) {
	o, found := l.Lookup(handle)
	if !found || o.Kind != kind {
		return nil, fmt.Errorf("%w: %d is no %s", ErrHandle, handle, kind)
	}
	return o.Value, nil
}

// Lookup is Get for a handle of any kind.
func (l *Local) Lookup(handle uint64) (o Object, found bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	o, found = l.objects[handle]
	return o, found
}

// Drop forgets a handle.
func (l *Local) Drop(handle uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.objects, handle)
}
