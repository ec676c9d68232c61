// Package derive makes the proxy and the stub of a table's control calls from their
// types. The comment of bridge.Derive has the rules.
//
// A call's arguments cross as one value, and so do its results: {} for none, a
// single one as it is, and several as an object. If the first argument is a handle,
// the value is {"Handle": it, "Arg": the others}.
package derive

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/verbena/verbena/plugin/internal/value"
)

// Rules say what a table's types do not. A call that they do not name is derived
// all the same.
type Rules struct {
	// ByHand lists the calls that are left out.
	ByHand []string
	// Takes lists, for a kind of handle, calls whose first argument must be one.
	Takes map[string][]string
	// Names has the keys of a call's arguments, where they are not V0, V1 and so on.
	Names map[string][]string
	// ByName finds the destructors by the first word of their names, and not by tags.
	// It is for this module's tables, whose names keep to that.
	ByName bool
	// Destroys lists destructors whose names do not tell that they are.
	Destroys []string
	// BadHandle, if set, is wrapped by the error for a handle that does not exist.
	BadHandle error
}

// Plan is the derived calls of a table of type T. H is the type of a handle in the host.
type Plan[T any, H ~uint64] struct {
	calls     []*call
	badHandle error
}

type call struct {
	field    reflect.StructField
	waits    bool // its first parameter is a context
	onObject bool // and the next one a handle
	takes    string
	destroys bool
	// byReference is set if a driver could change what the arguments refer to.
	byReference bool
	in, out     tuple
}

// Must returns the plan of an interface's table, and panics if there is none: that
// is a mistake in the source.
func Must[T any, H ~uint64](name string, rules Rules) *Plan[T, H] {
	plan := &Plan[T, H]{badHandle: rules.BadHandle}
	check := func(field reflect.StructField, err error) {
		if err != nil {
			panic(fmt.Sprintf("bridge: %s.%s cannot be derived, so change it, or write its bridge by hand: %v", name, field.Name, err))
		}
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if !field.IsExported() || field.Anonymous || slices.Contains(rules.ByHand, field.Name) {
			continue
		}
		c, err := newCall(name, field, rules)
		check(field, err)
		plan.calls = append(plan.calls, c)
	}
	for _, c := range plan.calls {
		if rules.ByName {
			c.markByName(rules)
		} else {
			check(c.field, c.markDestructors(plan.calls))
		}
	}
	return plan
}

var (
	handleType  = reflect.TypeFor[any]()
	errorType   = reflect.TypeFor[error]()
	contextType = reflect.TypeFor[context.Context]()
)

func newCall(ifaceName string, field reflect.StructField, rules Rules) (*call, error) {
	params, results := slices.Collect(field.Type.Ins()), slices.Collect(field.Type.Outs())
	if len(results) == 0 || results[len(results)-1] != errorType {
		return nil, errors.New("its last result is not an error, and any call of a plugin can fail")
	}
	results = results[:len(results)-1]
	c := &call{field: field, waits: len(params) > 0 && params[0] == contextType}
	if c.waits {
		params = params[1:]
	}
	c.onObject = len(params) > 0 && params[0].Kind() == reflect.Interface
	c.byReference = slices.ContainsFunc(params, refers)
	for kind, calls := range rules.Takes {
		if slices.Contains(calls, field.Name) {
			c.takes = kind
		}
	}
	for _, t := range slices.Concat(params, results) {
		if err := value.Check(t); err != nil {
			return nil, fmt.Errorf("type %v: %w", t, err)
		}
	}
	_, noun := splitName(field.Name)
	kind := ifaceName + "." + noun
	var errIn, errOut error
	c.in, errIn = newTuple(params, c.onObject, rules.Names[field.Name], kind)
	c.out, errOut = newTuple(results, false, nil, kind)
	return c, errors.Join(errIn, errOut)
}

// splitName splits "AllocPD" after its first word. A single word is both parts.
func splitName(name string) (verb, noun string) {
	i := strings.IndexFunc(name[1:], unicode.IsUpper)
	if i < 0 {
		return name, name
	}
	return name[:1+i], name[1+i:]
}

// refers reports whether a copy of a t can share memory with the original.
func refers(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Slice, reflect.Map, reflect.Pointer:
		return true
	case reflect.Array:
		return refers(t.Elem())
	case reflect.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return refers(f.Type) })
	}
	return false
}

// A tuple is the arguments or the results of a call, as the one value that crosses.
type tuple struct {
	*Shape
	paths [][]int // of each member in that value; empty if it is the whole
}

func newTuple(members []reflect.Type, onObject bool, names []string, kind string) (t tuple, err error) {
	var prefix []int
	if onObject {
		members = members[1:]
		t.paths = [][]int{{0}}
		prefix = []int{1}
	}
	var whole reflect.Type
	if len(members) == 1 {
		whole = members[0]
		t.paths = append(t.paths, prefix)
	} else {
		fields := make([]reflect.StructField, len(members))
		for i, member := range members {
			fields[i] = reflect.StructField{Name: fmt.Sprint("V", i), Type: member}
			if i < len(names) {
				fields[i].Name = names[i]
			}
			t.paths = append(t.paths, append(slices.Clone(prefix), i))
		}
		whole = reflect.StructOf(fields)
	}
	if onObject {
		whole = reflect.StructOf([]reflect.StructField{{Name: "Handle", Type: handleType}, {Name: "Arg", Type: whole}})
	}
	t.Shape, err = new(shaper).shape(whole, kind)
	return t, err
}

func member(whole reflect.Value, path []int) reflect.Value {
	if len(path) == 0 {
		return whole
	}
	return whole.FieldByIndex(path)
}

func (t tuple) pack(members []reflect.Value) reflect.Value {
	whole := reflect.New(t.local).Elem()
	for i, path := range t.paths {
		member(whole, path).Set(members[i])
	}
	return whole
}

func (t tuple) unpack(whole reflect.Value) []reflect.Value {
	members := make([]reflect.Value, len(t.paths))
	for i, path := range t.paths {
		members[i] = member(whole, path)
	}
	return members
}
