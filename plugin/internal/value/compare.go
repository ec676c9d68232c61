package value

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"time"
	"unsafe"
)

// Same reports whether two values of one type cannot be told apart. Their interfaces
// are handles: what they hold is a driver's, may be in use, and is not looked into.
func Same(a, b reflect.Value) bool { return comparison{handles: true}.compare(a, b, 0) == nil }

// comparison is reflect.DeepEqual, but compares floats by their bits and times by
// what their methods tell, and says where two values differ.
type comparison struct {
	// onlyJSON is for a peer that has no exact form, and must still get values that lose
	// no data: a local time may come back as UTC where that is the local zone, and an
	// empty slice or map, which omitempty leaves out, as nil.
	onlyJSON bool
	// handles makes interfaces the same only if one is a copy of the other.
	handles bool
	// hidden is set inside an unexported field, where nil and empty are the same: no
	// caller sees which of them a big.Int holds.
	hidden bool
}

func (c comparison) compare(sent, got reflect.Value, depth int) error {
	kind := sent.Kind()
	switch {
	case depth > maxDepth || sent.Type() != got.Type():
		return changed(sent)
	case c.handles && kind == reflect.Interface:
		return unless(words(sent) == words(got), sent)
	case (c.hidden || c.onlyJSON) && (kind == reflect.Slice || kind == reflect.Map) && sent.Len()+got.Len() == 0:
		return nil
	case canBeNil(kind) && (sent.IsNil() || got.IsNil()):
		return unless(sent.IsNil() == got.IsNil(), sent)
	case sent.CanFloat():
		return unless(sameBits(sent.Float(), got.Float()), sent)
	case sent.CanComplex():
		a, b := sent.Complex(), got.Complex()
		return unless(sameBits(real(a), real(b)) && sameBits(imag(a), imag(b)), sent)
	case isBytes(sent.Type()):
		return unless(bytes.Equal(sent.Bytes(), got.Bytes()), sent)
	case kind == reflect.Array && sent.Type().Elem().Kind() == reflect.Uint8:
		return unless(bytes.Equal(addressable(sent).Bytes(), addressable(got).Bytes()), sent)
	}
	switch kind {
	case reflect.Pointer, reflect.Interface:
		if kind == reflect.Pointer && sent.Pointer() == got.Pointer() {
			return nil
		}
		return c.compare(sent.Elem(), got.Elem(), depth+1)
	case reflect.Slice, reflect.Array:
		return c.compareLists(sent, got, depth)
	case reflect.Map:
		return c.compareMaps(sent, got, depth)
	case reflect.Struct:
		return c.compareStructs(addressable(sent), addressable(got), depth)
	case reflect.Func:
		return changed(sent)
	}
	return unless(sent.Equal(got), sent)
}

// words returns the type and the data pointer that an interface consists of.
func words(v reflect.Value) [2]unsafe.Pointer {
	return *(*[2]unsafe.Pointer)(addressable(v).Addr().UnsafePointer()) // every interface has this layout
}

func changed(v reflect.Value) error {
	return refuse("this %v comes back as another; send what it holds in a type that is plainer", v.Type())
}

func unless(same bool, v reflect.Value) error {
	if same {
		return nil
	}
	return changed(v)
}

func sameBits(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }

func (c comparison) compareLists(sent, got reflect.Value, depth int) error {
	if sent.Len() != got.Len() {
		return changed(sent)
	}
	for i := range sent.Len() {
		if err := c.compare(sent.Index(i), got.Index(i), depth+1); err != nil {
			return within(fmt.Sprintf("[%d]", i), err)
		}
	}
	return nil
}

func (c comparison) compareMaps(sent, got reflect.Value, depth int) error {
	if sent.Len() != got.Len() {
		return changed(sent)
	}
	for key, element := range sent.Seq2() {
		other := got.MapIndex(key)
		if !other.IsValid() {
			return within(keyStep(key), refuse("the key is not found again; use strings or integers as keys"))
		}
		if err := c.compare(element, other, depth+1); err != nil {
			return within(keyStep(key), err)
		}
	}
	return nil
}

func (c comparison) compareStructs(sent, got reflect.Value, depth int) error {
	t := sent.Type()
	if t == timeType {
		return c.compareTimes(sent.Interface().(time.Time), got.Interface().(time.Time))
	}
	for i := range t.NumField() {
		field := t.Field(i)
		if field.Name == "_" {
			continue
		}
		inner := c
		inner.hidden = c.hidden || !crosses(field)
		err := inner.compare(reveal(sent.Field(i)), reveal(got.Field(i)), depth+1)
		switch {
		case err == nil:
		case marshalerOf(t) != nil:
			return refuse("the marshaler of %v loses its field %s; mend that, or send its parts as plain fields", t, field.Name)
		case !crosses(field):
			return refuseHidden(t, field.Name)
		default:
			return within("."+field.Name, err)
		}
	}
	return nil
}

func refuseHidden(t reflect.Type, field string) error {
	return refuse("the field %s of %v is not exported; export it, or give the type MarshalBinary and UnmarshalBinary", field, t)
}

func (c comparison) compareTimes(sent, got time.Time) error {
	sentZone, sentOffset := sent.Zone()
	gotZone, gotOffset := got.Zone()
	sameLocation := sent.Location().String() == got.Location().String() || c.onlyJSON && sent.Location() == time.Local
	if !sent.Equal(got) || sentZone != gotZone || sentOffset != gotOffset || !sameLocation {
		return refuse("the time's location %q cannot be made again from its name; send the time in UTC", sent.Location())
	}
	return nil
}
