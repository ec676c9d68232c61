package filter

import (
	"context"
	"reflect"

	mad "github.com/verbena/verbena/mad/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// direct puts hooks around fn without reflection, which would allocate on every
// call. It knows the signatures that hot paths have, and returns the zero Value
// for any other.
func direct(fn reflect.Value, h hooks) reflect.Value {
	var wrapped any
	switch f := fn.Interface().(type) {
	case func([]verbs.WC) (int, error):
		wrapped = batch(f, h)
	case func([]verbs.SendWR) (int, error):
		wrapped = batch(f, h)
	case func([]verbs.RecvWR) (int, error):
		wrapped = batch(f, h)
	case func([]byte) (int, error):
		wrapped = batch(f, h)
	case func(bool) error:
		wrapped = unary(f, h)
	case func(context.Context) error:
		wrapped = unary(f, h)
	case func(verbs.Handle):
		slow := slowOf(f, h)
		wrapped = func(hca verbs.Handle) {
			pick(h, f, slow)(hca)
		}
	case func(mad.Handle, []mad.Packet) (int, error):
		slow := slowOf(f, h)
		wrapped = func(binding mad.Handle, packets []mad.Packet) (int, error) {
			n, err := pick(h, f, slow)(binding, packets)
			return n, h.after(err)
		}
	case func(context.Context, mad.Handle, []mad.Packet) (int, error):
		slow := slowOf(f, h)
		wrapped = func(ctx context.Context, binding mad.Handle, packets []mad.Packet) (int, error) {
			n, err := pick(h, f, slow)(ctx, binding, packets)
			return n, h.after(err)
		}
	}
	return reflect.ValueOf(wrapped)
}

// hooks are what a filter does around a call that [direct] wraps.
type hooks struct {
	// before runs first. If it returns true, the call goes to detour.
	before func() bool
	detour reflect.Value
	// after sees the call's error, and returns it.
	after func(error) error
}

func slowOf[F any](f F, h hooks) F {
	if !h.detour.IsValid() {
		return f
	}
	slow, _ := reflect.TypeAssert[F](h.detour) // a decorator keeps the type
	return slow
}

func pick[F any](h hooks, f, slow F) F {
	if h.before() {
		return slow
	}
	return f
}

func batch[T any](f func([]T) (int, error), h hooks) func([]T) (int, error) {
	slow := slowOf(f, h)
	return func(items []T) (int, error) {
		n, err := pick(h, f, slow)(items)
		return n, h.after(err)
	}
}

func unary[T any](f func(T) error, h hooks) func(T) error {
	slow := slowOf(f, h)
	return func(arg T) error { return h.after(pick(h, f, slow)(arg)) }
}
