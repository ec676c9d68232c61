package iface

import (
	"fmt"
	"reflect"

	"github.com/google/uuid"
)

// Def names one major version of an interface and ties it to T, the Go type of
// its table.
type Def[T any] struct {
	header Header
	calls  []call
	adapt  func(*T, Version) // may be nil
}

// Define returns the Def of a table type. The version is the highest that this
// build knows. Every exported field of T must be a function tagged
// `since:"1.0"` or `since:"1.0,optional"`, and T must have a blank field.
// Define panics otherwise: that is a mistake in the source, not in the input.
//
// A struct that a call returns, such as a queue's, may hold functions with the
// same tags. Those that a driver lacks return errors.ErrUnsupported too.
func Define[T any](guid uuid.UUID, name string, highest Version) Def[T] {
	table := reflect.TypeFor[T]()
	calls, err := definition{table.PkgPath(), highest}.tableCalls(table)
	if err != nil {
		panic(fmt.Sprintf("iface: interface %s: %v", name, err))
	}
	return Def[T]{header: Header{GUID: guid, Version: highest, Name: name}, calls: calls}
}

// WithAdapter returns d with a function that [Query] calls on its own copy of each
// table, with the version that the driver states. It is where an interface hides
// the fields and flags that such a driver cannot know of.
func (d Def[T]) WithAdapter(adapt func(table *T, offered Version)) Def[T] {
	d.adapt = adapt
	return d
}

// GUID returns the identity of the interface, which all its versions share.
func (d Def[T]) GUID() uuid.UUID { return d.header.GUID }

// Name returns the name of the interface, for people.
func (d Def[T]) Name() string { return d.header.Name }

// Version returns the highest version that this build knows.
func (d Def[T]) Version() Version { return d.header.Version }

// complete returns a copy of a driver's table in which every call can be made,
// and the names of the calls that the driver itself has. Calls are matched by
// name, so the driver may have been written against another minor version of T.
func (d Def[T]) complete(answer Interface) (*T, map[string]bool, error) {
	theirs := reflect.Indirect(reflect.ValueOf(answer.Table))
	if theirs.Kind() != reflect.Struct {
		return nil, nil, fmt.Errorf("%w: %s %v is a %T, not a struct of functions", ErrBadTable, d.Name(), answer.Version, answer.Table)
	}
	offered := Header{Name: d.Name(), Version: answer.Version}
	table := new(T)
	present := make(map[string]bool, len(d.calls))
	for _, c := range d.calls {
		fn := theirs.FieldByName(c.name)
		known := answer.Version >= c.since
		switch {
		case known && fn.IsValid() && !fn.Type().AssignableTo(c.kind):
			return nil, nil, fmt.Errorf("%w: call %s of %s %v is a %v, not a %v", ErrBadTable, c.name, d.Name(), answer.Version, fn.Type(), c.kind)
		case known && fn.IsValid() && !fn.IsNil():
			present[c.name] = true
			fn = c.completeResults(offered, reflect.ValueOf(fn.Interface()))
		case known && !c.optional:
			return nil, nil, fmt.Errorf("%w: %s %v lacks %s, which is required since %v", ErrBadTable, d.Name(), answer.Version, c.name, c.since)
		default:
			fn = failing(c.kind, c.absent(offered))
		}
		reflect.ValueOf(table).Elem().FieldByIndex(c.index).Set(fn)
	}
	if d.adapt != nil {
		d.adapt(table, answer.Version)
	}
	return table, present, nil
}
