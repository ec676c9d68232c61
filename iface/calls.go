package iface

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// call is one function of a table: of an interface's own, or of one that its calls
// return, such as a queue's.
type call struct {
	name     string // "CreateCQ", or "CQ.Arm"
	index    []int  // of its field
	kind     reflect.Type
	since    Version
	optional bool
	// returned holds the calls in each result that is a table.
	returned map[int][]call
}

// parseCall reads the tag of a field.
func parseCall(name string, field reflect.StructField) (call, error) {
	since, option, _ := strings.Cut(field.Tag.Get("since"), ",")
	c := call{name: name, index: field.Index, kind: field.Type, optional: option == "optional"}
	switch {
	case field.Type.Kind() != reflect.Func:
		return call{}, fmt.Errorf("field %s is not a function", name)
	case c.since.UnmarshalText([]byte(since)) != nil, option != "" && !c.optional:
		return call{}, fmt.Errorf(`call %s needs a tag such as since:"1.0" or since:"1.0,optional"`, name)
	}
	return c, nil
}

// definition is the interface whose calls are being read.
type definition struct {
	pkg     string
	highest Version
}

// tableCalls returns the calls of an interface's own table.
func (d definition) tableCalls(table reflect.Type) ([]call, error) {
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
		c, err := parseCall(field.Name, field)
		if err != nil {
			return nil, err
		}
		if err := d.checkVersion(c); err != nil {
			return nil, err
		}
		c.returned, err = d.returnedCalls(c)
		if err != nil {
			return nil, err
		}
		calls = append(calls, c)
	}
	if !keyed {
		return nil, errors.New("the table needs a field `_ struct{}`, so that unkeyed literals do not compile")
	}
	return calls, nil
}

func (d definition) checkVersion(c call) error {
	if !d.highest.Meets(c.since) {
		return fmt.Errorf("call %s is tagged %v, which is not part of version %v", c.name, c.since, d.highest)
	}
	return nil
}

// returnedCalls finds the tagged functions in the results of c.
func (d definition) returnedCalls(c call) (map[int][]call, error) {
	returned := map[int][]call{}
	for i := range c.kind.NumOut() {
		calls, err := d.taggedCalls(c.kind.Out(i), nil)
		if err != nil {
			return nil, err
		}
		if len(calls) > 0 {
			returned[i] = calls
		}
	}
	return returned, nil
}

// taggedCalls finds the tagged functions in a struct, and in the structs within it.
// The struct lies at index in a result.
func (d definition) taggedCalls(table reflect.Type, index []int) ([]call, error) {
	if table.Kind() != reflect.Struct {
		return nil, nil
	}
	var calls []call
	for field := range table.Fields() {
		if !field.IsExported() {
			continue
		}
		field.Index = slices.Concat(index, field.Index)
		if _, tagged := field.Tag.Lookup("since"); !tagged || field.Type.Kind() != reflect.Func {
			inner, err := d.taggedCalls(field.Type, field.Index)
			if err != nil {
				return nil, err
			}
			calls = append(calls, inner...)
			continue
		}
		c, err := parseCall(table.Name()+"."+field.Name, field)
		if err != nil {
			return nil, err
		}
		if table.PkgPath() != d.pkg {
			// The table is another interface's, and its tags count that one's versions.
			c.since = V(d.highest.Major(), 0)
			c.optional = true
		}
		if err := d.checkVersion(c); err != nil {
			return nil, err
		}
		calls = append(calls, c)
	}
	return calls, nil
}

// absent returns the error of a call that a driver of that interface lacks.
func (c call) absent(h Header) error {
	switch {
	case h.Version < c.since:
		return fmt.Errorf("%s.%s needs version %v and the driver has %v: %w", h.Name, c.name, c.since, h.Version, errors.ErrUnsupported)
	case c.optional:
		return fmt.Errorf("the driver has no %s.%s: %w", h.Name, c.name, errors.ErrUnsupported)
	}
	return fmt.Errorf("%w: %s %v lacks %s, which is required since %v: %w", ErrBadTable, h.Name, h.Version, c.name, c.since, errors.ErrUnsupported)
}

// completeResults returns the driver's function for c, changed so that every call of
// the tables that it returns can be made. The driver's own stay as they are, so the
// hot path gains no step.
func (c call) completeResults(h Header, fn reflect.Value) reflect.Value {
	if len(c.returned) == 0 {
		return fn
	}
	invoke := fn.Call
	if c.kind.IsVariadic() {
		invoke = fn.CallSlice
	}
	return reflect.MakeFunc(c.kind, func(args []reflect.Value) []reflect.Value {
		results := invoke(args)
		for i, calls := range c.returned {
			table := reflect.New(results[i].Type()).Elem()
			table.Set(results[i])
			for _, inner := range calls {
				field := table.FieldByIndex(inner.index)
				if field.IsNil() || h.Version < inner.since {
					field.Set(failing(inner.kind, inner.absent(h)))
				}
			}
			results[i] = table
		}
		return results
	})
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
