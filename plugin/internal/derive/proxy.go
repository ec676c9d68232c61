package derive

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/internal/crossing"
)

// Proxy returns a table whose derived calls run in the plugin. The others are nil.
func (p *Plan[T, H]) Proxy(client *crossing.Client) *T {
	table := new(T)
	for _, c := range p.calls {
		fn := reflect.MakeFunc(c.field.Type, func(args []reflect.Value) []reflect.Value {
			out := c.out.NewWire()
			err := p.send(client, c, args, out)
			results := c.out.unpack(c.out.FromWire(out, func(number uint64) any { return H(number) }))
			return append(results, reflect.ValueOf(&err).Elem())
		})
		reflect.ValueOf(table).Elem().FieldByIndex(c.field.Index).Set(fn)
	}
	return table
}

func (p *Plan[T, H]) send(client *crossing.Client, c *call, args []reflect.Value, out any) (err error) {
	var ctx context.Context
	if c.waits {
		ctx, _ = args[0].Interface().(context.Context)
		args = args[1:]
	}
	in := c.in.ToWire(c.in.pack(args), func(_ string, handle any) uint64 {
		number, ok := handle.(H)
		if !ok {
			err = p.refuseHandle(fmt.Errorf("%w: a %T did not come from this plugin's device", crossing.ErrHandle, handle))
		}
		return uint64(number)
	})
	switch {
	case err != nil:
		return crossing.BadArgument(c.field.Name, err)
	case ctx != nil:
		err = client.Wait(ctx, c.field.Name, in, out)
	default:
		err = client.Call(c.field.Name, in, out, nil)
	}
	if c.destroys && errors.Is(err, iface.ErrRemoved) {
		return nil
	}
	return err
}

func (p *Plan[T, H]) refuseHandle(err error) error {
	if p.badHandle == nil {
		return err
	}
	return fmt.Errorf("%w: %w", p.badHandle, err)
}
