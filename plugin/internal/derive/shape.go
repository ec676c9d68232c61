package derive

import (
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
)

// Shape is how a type crosses: as it is, or as a copy that has numbers for handles.
type Shape struct {
	local, wire reflect.Type
	kind        string  // of a handle
	element     *Shape  // of a slice or a pointer
	fields      []field // of a struct, in the order of the wire's
}

type field struct {
	index []int
	shape *Shape
}

// ShapeByHand returns the shape of an argument or a result in a call that is
// written by hand. Its functions and unsafe pointers stay behind, and the fields of
// an embedded struct count as its own.
func ShapeByHand(t reflect.Type) (*Shape, error) { return (&shaper{byHand: true}).shape(t, "") }

type shaper struct {
	byHand bool
	open   []reflect.Type // those being shaped
}

func (s *shaper) staysBehind(t reflect.Type) bool {
	return s.byHand && (t.Kind() == reflect.Func || t.Kind() == reflect.UnsafePointer)
}

// isPlain reports whether t crosses as it is.
func (s *shaper) isPlain(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return true
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface:
		return false
	case reflect.Slice, reflect.Array, reflect.Pointer:
		return s.isPlain(t.Elem(), seen)
	case reflect.Map:
		return s.isPlain(t.Key(), seen) && s.isPlain(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if (f.IsExported() || f.Anonymous) && !s.isPlain(f.Type, seen) {
				return false
			}
		}
	}
	return !s.staysBehind(t)
}

func (s *shaper) shape(t reflect.Type, kind string) (shape *Shape, err error) {
	shape = &Shape{local: t, wire: t, kind: kind}
	if s.isPlain(t, map[reflect.Type]bool{}) {
		return shape, nil
	}
	if slices.Contains(s.open, t) {
		return nil, fmt.Errorf("type %v has handles, and contains itself", t)
	}
	s.open = append(s.open, t)
	defer func() { s.open = s.open[:len(s.open)-1] }()
	switch t.Kind() {
	case reflect.Interface:
		shape.wire = reflect.TypeFor[uint64]()
		return shape, nil
	case reflect.Struct:
		wire, err := s.addFields(shape, t, nil)
		shape.wire = reflect.StructOf(wire)
		return shape, err
	case reflect.Slice, reflect.Pointer:
		shape.element, err = s.shape(t.Elem(), kind)
		if err != nil {
			return nil, err
		}
		shape.wire = reflect.PointerTo(shape.element.wire)
		if t.Kind() == reflect.Slice {
			shape.wire = reflect.SliceOf(shape.element.wire)
		}
		return shape, nil
	}
	return nil, fmt.Errorf("type %v: every any is a handle, and handles cross only in structs, slices and pointers", t)
}

// addFields adds those of t, which lies at index in the shape's struct.
func (s *shaper) addFields(shape *Shape, t reflect.Type, index []int) (wire []reflect.StructField, err error) {
	for f := range t.Fields() {
		at := slices.Concat(index, f.Index)
		switch {
		case f.Name == "_" || s.staysBehind(f.Type):
		case !f.IsExported():
			return nil, fmt.Errorf("type %v has handles, so its field %s must be exported", t, f.Name)
		case s.byHand && f.Anonymous:
			inner, err := s.addFields(shape, f.Type, at)
			if err != nil {
				return nil, err
			}
			wire = append(wire, inner...)
		default:
			inner, err := s.shape(f.Type, kindIn(t, shape.kind))
			if err != nil {
				return nil, err
			}
			shape.fields = append(shape.fields, field{at, inner})
			wire = append(wire, reflect.StructField{Name: f.Name, Type: inner.wire, Tag: f.Tag})
		}
	}
	return wire, nil
}

// kindIn names the handles in a struct after it: those in verbs/driver's MW are of
// the kind "verbs.MW", whichever interface's call returns one.
func kindIn(t reflect.Type, outer string) string {
	if t.Name() == "" {
		return outer
	}
	return path.Base(strings.TrimSuffix(t.PkgPath(), "/driver")) + "." + t.Name()
}

// NewWire returns a pointer to a zero value of the type that crosses.
func (s *Shape) NewWire() any { return reflect.New(s.wire).Interface() }

// ToWire returns a pointer to what crosses of v. number gets each handle that is not nil.
func (s *Shape) ToWire(v reflect.Value, number func(kind string, handle any) uint64) any {
	wire := reflect.New(s.wire)
	s.convert(v, wire.Elem(), true, func(kind string, from, to reflect.Value) { to.SetUint(number(kind, from.Interface())) })
	return wire.Interface()
}

// FromWire undoes ToWire. handle gets each number that is not 0.
func (s *Shape) FromWire(wire any, handle func(number uint64) any) reflect.Value {
	v := reflect.New(s.local).Elem()
	s.convert(reflect.ValueOf(wire).Elem(), v, false, func(_ string, from, to reflect.Value) {
		if h := handle(from.Uint()); h != nil {
			to.Set(reflect.ValueOf(h))
		}
	})
	return v
}

func (s *Shape) convert(from, to reflect.Value, outward bool, handle func(kind string, from, to reflect.Value)) {
	switch kind := s.local.Kind(); {
	case s.local == s.wire:
		to.Set(from)
	case kind == reflect.Struct:
		for i, f := range s.fields {
			if outward {
				f.shape.convert(from.FieldByIndex(f.index), to.Field(i), outward, handle)
			} else {
				f.shape.convert(from.Field(i), to.FieldByIndex(f.index), outward, handle)
			}
		}
	case from.IsZero():
	case kind == reflect.Interface:
		handle(s.kind, from, to)
	case kind == reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		s.element.convert(from.Elem(), to.Elem(), outward, handle)
	default:
		to.Set(reflect.MakeSlice(to.Type(), from.Len(), from.Len()))
		for i := range from.Len() {
			s.element.convert(from.Index(i), to.Index(i), outward, handle)
		}
	}
}
