package derive

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/verbena/verbena/plugin/internal/crossing"
	"github.com/verbena/verbena/plugin/internal/value"
)

// Stub serves the derived calls with the functions that the table has now.
func (p *Plan[T, H]) Stub(server *crossing.Server, table *T) {
	functions := reflect.ValueOf(*table)
	for _, c := range p.calls {
		fn := functions.FieldByIndex(c.field.Index)
		server.Serve(c.field.Name, func(incoming crossing.Incoming) (any, error) { return p.serve(server.Device(), c, fn, incoming) })
	}
}

func (p *Plan[T, H]) serve(device *crossing.Local, c *call, fn reflect.Value, incoming crossing.Incoming) (out any, err error) {
	in, object, err := p.receive(device, c, incoming)
	if err != nil {
		return nil, err
	}
	before := in
	if c.byReference {
		before, _, err = p.receive(device, c, incoming)
		if err != nil {
			return nil, err
		}
	}
	args := c.in.unpack(in)
	if c.waits {
		args = append([]reflect.Value{reflect.ValueOf(incoming.Context)}, args...)
	}
	invoke := fn.Call
	if fn.Type().IsVariadic() {
		invoke = fn.CallSlice
	}
	results := invoke(args)
	err, _ = results[len(results)-1].Interface().(error)
	if c.byReference && !value.Same(before, in) {
		lost := fmt.Errorf("the driver has written to it, and that does not cross back; return the data as a result: %w", errors.ErrUnsupported)
		return nil, errors.Join(err, crossing.BadArgument(c.field.Name, lost))
	}
	if c.destroys && err == nil {
		device.Drop(object)
	}
	return c.out.ToWire(c.out.pack(results), func(kind string, made any) uint64 {
		if err != nil {
			return 0 // a call that fails has made nothing
		}
		return device.Put(crossing.Object{Kind: kind, Value: made})
	}), err
}

// receive returns the arguments, and the handle of the object that the call is on.
func (p *Plan[T, H]) receive(device *crossing.Local, c *call, incoming crossing.Incoming) (in reflect.Value, object uint64, err error) {
	wire := c.in.NewWire()
	if err := incoming.Decode(wire); err != nil {
		return in, 0, err
	}
	if c.onObject {
		object = reflect.ValueOf(wire).Elem().Field(0).Uint()
	}
	if c.takes != "" {
		if _, err := device.Get(c.takes, object); err != nil {
			return in, 0, p.refuseHandle(err)
		}
	}
	in = c.in.FromWire(wire, func(number uint64) any {
		o, found := device.Lookup(number)
		if !found {
			err = p.refuseHandle(fmt.Errorf("%w: %d", crossing.ErrHandle, number))
		}
		return o.Value
	})
	return in, object, err
}
