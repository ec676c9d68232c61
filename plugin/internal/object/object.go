// Package object holds the shapes of method that the bridges of this module
// share: those whose first argument is a handle.
package object

import (
	"context"
	"fmt"

	"github.com/verbena/verbena/plugin/bridge"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// These errors belong to verbs, xrc, cm and mad alike.
func init() {
	bridge.RegisterError("verbs.ErrBusy", verbs.ErrBusy)
	bridge.RegisterError("verbs.ErrInvalid", verbs.ErrInvalid)
	bridge.RegisterError("verbs.ErrLimit", verbs.ErrLimit)
	bridge.RegisterError("verbs.ErrOverrun", verbs.ErrOverrun)
	bridge.RegisterError("verbs.ErrQueueFull", verbs.ErrQueueFull)
}

// Method is a call on an object of one kind.
type Method[In, Out any] struct{ Kind, Name string }

type argument[In any] struct {
	Handle bridge.Handle
	Arg    In
}

// Call is a call as a stub gets it.
type Call struct {
	*bridge.Call
	Handle bridge.Handle
	Object any
}

func (m Method[In, Out]) plain() bridge.Method[argument[In], Out] {
	return bridge.Method[argument[In], Out](m.Name)
}

// Call is [bridge.Method.Call].
func (m Method[In, Out]) Call(c *bridge.Client, handle any, in In, files ...int) (Out, error) {
	return m.plain().Call(c, argument[In]{bridge.HandleOf(handle), in}, files...)
}

// Do is Call for a method without a result.
func (m Method[In, Out]) Do(c *bridge.Client, handle any, in In) error {
	_, err := m.Call(c, handle, in)
	return err
}

// Wait is [bridge.Method.Wait].
func (m Method[In, Out]) Wait(ctx context.Context, c *bridge.Client, handle any, in In) (Out, error) {
	return m.plain().Wait(ctx, c, argument[In]{bridge.HandleOf(handle), in})
}

// Serve is [bridge.Method.Serve].
func (m Method[In, Out]) Serve(s *bridge.Server, f func(Call, In) (Out, error)) {
	m.plain().Serve(s, func(call *bridge.Call, in argument[In]) (out Out, err error) {
		object, err := Get(s, m.Kind, in.Handle)
		if err != nil {
			return out, err
		}
		return f(Call{call, in.Handle, object}, in.Arg)
	})
}

// Get is [bridge.Server.Get], with the error that drivers give.
func Get(s *bridge.Server, kind string, h bridge.Handle) (any, error) {
	object, err := s.Get(kind, h)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", verbs.ErrInvalid, err)
	}
	return object, nil
}

// Put returns the handle of an object that a driver has made, if it has.
func Put(s *bridge.Server, kind string, object any, err error) (bridge.Handle, error) {
	if err != nil {
		return 0, err
	}
	return s.Put(kind, object), nil
}

// Opaque returns a handle as a table does.
func Opaque(h bridge.Handle, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	return h, nil
}

// Destructor is the call that ends an object of one kind.
type Destructor struct{ Kind, Name string }

// Proxy returns the table's function.
func (d Destructor) Proxy(c *bridge.Client) func(handle any) error {
	return func(handle any) error {
		return Method[bridge.None, bridge.None](d).plain().Destroy(c, argument[bridge.None]{Handle: bridge.HandleOf(handle)})
	}
}

// Serve drops the handle once destroy has succeeded.
func (d Destructor) Serve(s *bridge.Server, destroy func(object any) error) {
	d.ServeCall(s, func(call Call) error { return destroy(call.Object) })
}

// ServeCall is Serve for a function that needs the handle too.
func (d Destructor) ServeCall(s *bridge.Server, destroy func(Call) error) {
	Method[bridge.None, bridge.None](d).Serve(s, func(call Call, none bridge.None) (bridge.None, error) {
		err := destroy(call)
		if err == nil {
			s.Drop(call.Handle)
		}
		return none, err
	})
}
