package value

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"time"
)

// Same reports whether two values of one type cannot be told apart.
func Same(a, b reflect.Value) bool { return comparison{}.compare(a, b, 0) == nil }

// comparison is reflect.DeepEqual, but compares floats by their bits and times by
// what their methods tell, and says where two values differ.
type comparison struct {
	// localIsUTC lets a local time come back as UTC where that is the local zone. JSON
	// does that to time.Now(), which a peer that has only JSON must still get.
	localIsUTC bool
	// hidden is set inside an unexported field, where nil and empty are the same: no
	// caller sees which of them a big.Int holds.
	hidden bool
}

func (c comparison) compare(sent, got reflect.Value, depth int) error {
	kind := sent.Kind()
	switch {
	case depth > maxDepth || sent.Type() != got.Type():
		return changed(sent)
	case c.hidden && (kind == reflect.Slice || kind == reflect.Map) && sent.Len()+got.Len() == 0:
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
	sameLocation := sent.Location().String() == got.Location().String() || c.localIsUTC && sent.Location() == time.Local
	if !sent.Equal(got) || sentZone != gotZone || sentOffset != gotOffset || !sameLocation {
		return refuse("the time's location %q cannot be made again from its name; send the time in UTC", sent.Location())
	}
	return nil
}
