package iface

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/google/uuid"
)

// Def names one major version of an interface and ties it to T, the Go type of
// its table.
type Def[T any] struct {
	header Header
	calls  []call
}

// call is one function of a table.
type call struct {
	field    reflect.StructField
	since    Version
	optional bool
}

// Define returns the Def of a table type. The version is the highest that this
// build knows. Every exported field of T must be a function tagged
// `since:"1.0"` or `since:"1.0,optional"`, and T must have a blank field.
// Define panics otherwise: that is a mistake in the source, not in the input.
func Define[T any](guid uuid.UUID, name string, highest Version) Def[T] {
	calls, err := tableCalls(reflect.TypeFor[T](), highest)
	if err != nil {
		panic(fmt.Sprintf("iface: interface %s: %v", name, err))
	}
	return Def[T]{Header{GUID: guid, Version: highest, Name: name}, calls}
}

// GUID returns the identity of the interface, which all its versions share.
func (d Def[T]) GUID() uuid.UUID { return d.header.GUID }

// Name returns the name of the interface, for people.
func (d Def[T]) Name() string { return d.header.Name }

// Version returns the highest version that this build knows.
func (d Def[T]) Version() Version { return d.header.Version }

func tableCalls(table reflect.Type, highest Version) ([]call, error) {
	if table.Kind() != reflect.Struct {
		return nil, fmt.Errorf("table %v is not a struct", table)
	}
	var calls []call
	keyed := false
	for field := range table.Fields() {
		if !field.IsExported() {
			keyed = true
			continue
		}
		since, option, _ := strings.Cut(field.Tag.Get("since"), ",")
		c := call{field: field, optional: option == "optional"}
		switch {
		case field.Type.Kind() != reflect.Func:
			return nil, fmt.Errorf("field %s is not a function", field.Name)
		case c.since.UnmarshalText([]byte(since)) != nil, option != "" && !c.optional:
			return nil, fmt.Errorf(`call %s needs a tag such as since:"1.0" or since:"1.0,optional"`, field.Name)
		case !highest.Meets(c.since):
			return nil, fmt.Errorf("call %s is tagged %v, which is not part of version %v", field.Name, c.since, highest)
		}
		calls = append(calls, c)
	}
	if !keyed {
		return nil, errors.New("the table needs a field `_ struct{}`, so that unkeyed literals do not compile")
	}
	return calls, nil
}

// complete returns a copy of a driver's table in which every call can be made,
// and the names of the calls that the driver itself has. Calls are matched by
// name, so the driver may have been written against another minor version of T.
func (d Def[T]) complete(answer Interface) (*T, map[string]bool, error) {
	theirs := reflect.Indirect(reflect.ValueOf(answer.Table))
	if theirs.Kind() != reflect.Struct {
		return nil, nil, fmt.Errorf("%w: %s %v is a %T, not a struct of functions", ErrBadTable, d.Name(), answer.Version, answer.Table)
	}
	table := new(T)
	present := make(map[string]bool, len(d.calls))
	for _, c := range d.calls {
		fn := theirs.FieldByName(c.field.Name)
		known := answer.Version >= c.since
		switch {
		case known && fn.IsValid() && !fn.Type().AssignableTo(c.field.Type):
			return nil, nil, fmt.Errorf("%w: call %s of %s %v is a %v, not a %v", ErrBadTable, c.field.Name, d.Name(), answer.Version, fn.Type(), c.field.Type)
		case known && fn.IsValid() && !fn.IsNil():
			present[c.field.Name] = true
		case known && !c.optional:
			return nil, nil, fmt.Errorf("%w: %s %v lacks %s, which is required since %v", ErrBadTable, d.Name(), answer.Version, c.field.Name, c.since)
		case known:
			fn = failing(c.field.Type, fmt.Errorf("the driver has no %s.%s: %w", d.Name(), c.field.Name, errors.ErrUnsupported))
		default:
			fn = failing(c.field.Type, fmt.Errorf("%s.%s needs version %v and the driver has %v: %w", d.Name(), c.field.Name, c.since, answer.Version, errors.ErrUnsupported))
		}
		reflect.ValueOf(table).Elem().FieldByIndex(c.field.Index).Set(fn)
	}
	return table, present, nil
}

// failing returns a function that returns zero values, and err where it can.
func failing(fn reflect.Type, err error) reflect.Value {
	results := make([]reflect.Value, fn.NumOut())
	for i := range results {
		results[i] = reflect.Zero(fn.Out(i))
		if fn.Out(i) == reflect.TypeFor[error]() {
			results[i] = reflect.ValueOf(&err).Elem()
		}
	}
	return reflect.MakeFunc(fn, func([]reflect.Value) []reflect.Value { return results })
}
