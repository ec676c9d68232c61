// Package object holds what the bridges of this module share: the derivation of
// their calls, and the shape of those that are written by hand.
package object

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/crossing"
	"github.com/verbena/verbena/plugin/internal/derive"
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

// Derived is the calls of a table that need no code of their own.
type Derived[T any] struct {
	plan *derive.Plan[T, bridge.Handle]
}

// Derive is the first half of [bridge.Derive], for a bridge that adds to it.
func Derive[T any](def iface.Def[T], rules derive.Rules) Derived[T] {
	rules.BadHandle = verbs.ErrInvalid
	rules.ByName = true
	return Derived[T]{derive.Must[T, bridge.Handle](def.Name(), rules)}
}

// Proxy returns a table that lacks only the calls in Rules.ByHand.
func (d Derived[T]) Proxy(c *bridge.Client) *T { return d.plan.Proxy((*crossing.Client)(c)) }

// Stub serves all calls but those.
func (d Derived[T]) Stub(s *bridge.Server, table *T) { d.plan.Stub((*crossing.Server)(s), table) }

// Method is a call, written by hand, on an object of one kind. In and Out may be an
// interface's own structs, so that their new fields cross: their functions stay
// behind, and their handles are a [bridge.Handle] on both sides.
type Method[In, Out any] struct {
	kind, name string
	in, out    *derive.Shape
}

type argument[In any] struct {
	Handle any
	Arg    In
}

// On returns a method, and panics if its types cannot cross.
func On[In, Out any](kind, name string) Method[In, Out] {
	in, errIn := derive.ShapeByHand(reflect.TypeFor[argument[In]]())
	out, errOut := derive.ShapeByHand(reflect.TypeFor[Out]())
	if err := errors.Join(errIn, errOut); err != nil {
		panic(fmt.Sprintf("bridge: method %s: %v", name, err))
	}
	return Method[In, Out]{kind, name, in, out}
}

func toWire[V any](shape *derive.Shape, v V) any {
	return shape.ToWire(reflect.ValueOf(v), func(_ string, h any) uint64 { return uint64(bridge.HandleOf(h)) })
}

func fromWire[V any](shape *derive.Shape, wire any) V {
	return shape.FromWire(wire, func(number uint64) any { return bridge.Handle(number) }).Interface().(V)
}

// Call is a call as a stub gets it.
type Call struct {
	Context context.Context
	Files   []int
	Handle  bridge.Handle
	Object  any
}

// Call is [bridge.Method.Call].
func (m Method[In, Out]) Call(c *bridge.Client, handle any, in In, files ...int) (Out, error) {
	out := m.out.NewWire()
	err := (*crossing.Client)(c).Call(m.name, toWire(m.in, argument[In]{handle, in}), out, files)
	return fromWire[Out](m.out, out), err
}

// Wait is [bridge.Method.Wait].
func (m Method[In, Out]) Wait(ctx context.Context, c *bridge.Client, handle any, in In) (Out, error) {
	out := m.out.NewWire()
	err := (*crossing.Client)(c).Wait(ctx, m.name, toWire(m.in, argument[In]{handle, in}), out)
	return fromWire[Out](m.out, out), err
}

// Serve is [bridge.Method.Serve].
func (m Method[In, Out]) Serve(s *bridge.Server, f func(Call, In) (Out, error)) {
	(*crossing.Server)(s).Serve(m.name, func(call crossing.Incoming) (any, error) {
		wire := m.in.NewWire()
		if err := call.Decode(wire); err != nil {
			return nil, err
		}
		in := fromWire[argument[In]](m.in, wire)
		handle := bridge.HandleOf(in.Handle)
		object, err := Get(s, m.kind, handle)
		if err != nil {
			return nil, err
		}
		out, err := f(Call{call.Context, call.Files, handle, object}, in.Arg)
		return toWire(m.out, out), err
	})
}

// Get is [bridge.Server.Get], with the error that drivers give.
func Get(s *bridge.Server, kind string, h any) (any, error) {
	object, err := s.Get(kind, bridge.HandleOf(h))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", verbs.ErrInvalid, err)
	}
	return object, nil
}

// ServeDestructor takes the place of a derived destructor's stub, for one that needs
// the handle too. It drops that once destroy has succeeded.
func ServeDestructor(s *bridge.Server, kind, name string, destroy func(Call) error) {
	On[bridge.None, bridge.None](kind, name).Serve(s, func(call Call, none bridge.None) (bridge.None, error) {
		err := destroy(call)
		if err == nil {
			s.Drop(call.Handle)
		}
		return none, err
	})
}
