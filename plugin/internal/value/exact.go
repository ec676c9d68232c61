package value

import (
	"encoding/base64"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// The exact form is a tree of JSON that follows a value's type:
//
//	nil of any kind       null
//	bool                  true or false
//	integer               its decimal digits, as a string
//	float                 the bits of its float64, as an integer
//	complex               [real, imaginary]
//	string, []byte        base64
//	slice, array          [element, ...]
//	map                   [key, element, ...]
//	pointer               [element]
//	interface             [the name of a type in dynamicTypes, element]
//	struct                an object, whose unknown keys are ignored
//	time.Time             a moment
//	struct that is opaque what its marshaler gives, in base64

// dynamicTypes are those that an interface may hold, by name.
var dynamicTypes = func() map[string]reflect.Type {
	types := map[string]reflect.Type{}
	for _, sample := range []any{
		false, "", 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0), uintptr(0),
		float32(0), float64(0), complex64(0), complex128(0), time.Time{}, time.Duration(0),
		[]byte{}, []string{}, []any{}, map[string]any{},
	} {
		types[reflect.TypeOf(sample).String()] = reflect.TypeOf(sample)
	}
	return types
}()

// spell returns the tree of v. It leaves out unexported fields, which the
// comparison that follows then finds.
func spell(v reflect.Value, depth int) (any, error) {
	switch {
	case depth > maxDepth:
		return nil, refuse("it contains itself, or is nested too deeply; flatten it")
	case canBeNil(v.Kind()) && v.IsNil():
		return nil, nil
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10), nil
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10), nil
	case v.CanFloat():
		return spellFloat(v.Float()), nil
	case v.CanComplex():
		return []any{spellFloat(real(v.Complex())), spellFloat(imag(v.Complex()))}, nil
	case isBytes(v.Type()):
		return base64.StdEncoding.EncodeToString(v.Bytes()), nil
	}
	switch v.Kind() {
	case reflect.Bool:
		return v.Bool(), nil
	case reflect.String:
		return base64.StdEncoding.EncodeToString([]byte(v.String())), nil
	case reflect.Slice, reflect.Array:
		return spellList(v, depth)
	case reflect.Map:
		return spellMap(v, depth)
	case reflect.Struct:
		return spellStruct(v, depth)
	case reflect.Pointer:
		element, err := spell(v.Elem(), depth+1)
		return []any{element}, err
	case reflect.Interface:
		held := v.Elem().Type()
		if dynamicTypes[held.String()] != held {
			return nil, refuse("the other program cannot know that an interface holds a %v; declare it with a concrete type, and return an error as the call's error", held)
		}
		element, err := spell(v.Elem(), depth+1)
		return []any{held.String(), element}, err
	}
	return nil, refuseLocal(v.Type())
}

func refuseLocal(t reflect.Type) error {
	return refuse("a %v means nothing in another process; keep it in the plugin, and send a bridge.Handle", t)
}

func canBeNil(kind reflect.Kind) bool {
	switch kind {
	case reflect.Slice, reflect.Map, reflect.Pointer, reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return true
	}
	return false
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

func spellFloat(f float64) string { return strconv.FormatUint(math.Float64bits(f), 10) }

func spellList(v reflect.Value, depth int) (any, error) {
	list := make([]any, v.Len())
	for i := range list {
		element, err := spell(v.Index(i), depth+1)
		if err != nil {
			return nil, within(fmt.Sprintf("[%d]", i), err)
		}
		list[i] = element
	}
	return list, nil
}

func spellMap(v reflect.Value, depth int) (any, error) {
	list := make([]any, 0, 2*v.Len())
	for key, element := range v.Seq2() {
		for _, part := range []reflect.Value{key, element} {
			tree, err := spell(part, depth+1)
			if err != nil {
				return nil, within(keyStep(key), err)
			}
			list = append(list, tree)
		}
	}
	return list, nil
}

func keyStep(key reflect.Value) string { return fmt.Sprintf("[%#v]", key) }

func spellStruct(v reflect.Value, depth int) (any, error) {
	v = addressable(v)
	if v.Type() == timeType {
		return spell(reflect.ValueOf(momentOf(v.Interface().(time.Time))), depth+1)
	}
	if m := marshalerOf(v.Type()); m != nil {
		data, err := m.marshal(v.Addr().Interface())
		if err != nil {
			return nil, refuse("the marshaler of %v fails (%v); send its parts as plain fields", v.Type(), err)
		}
		return base64.StdEncoding.EncodeToString(data), nil
	}
	object := map[string]any{}
	for field, part := range v.Fields() {
		if !crosses(field) {
			continue
		}
		tree, err := spell(reveal(part), depth+1)
		if err != nil {
			return nil, within("."+field.Name, err)
		}
		object[keyOf(field)] = tree
	}
	return object, nil
}

// crosses reports whether a field is sent. An embedded struct may be unexported,
// and have fields that are not.
func crosses(field reflect.StructField) bool {
	return field.IsExported() || field.Anonymous && field.Type.Kind() == reflect.Struct
}

// keyOf gives a field the name that it has in JSON, which outlasts a renaming.
func keyOf(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	if name == "" || name == "-" {
		return field.Name
	}
	return name
}

func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}

// reveal lifts the limits of an unexported field of an addressable struct.
func reveal(field reflect.Value) reflect.Value {
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem() // the same type at the same address
}
