package value

import (
	"encoding"
	"encoding/json"
	"reflect"
	"time"
)

// A marshaler is the way in and out of a struct that hides its fields. Its
// functions take a pointer to one.
type marshaler struct {
	marshal   func(pointer any) ([]byte, error)
	unmarshal func(pointer any, data []byte) error
	writer    reflect.Type
	reader    reflect.Type
}

func pair[Writer, Reader any](marshal func(Writer) ([]byte, error), unmarshal func(Reader, []byte) error) *marshaler {
	return &marshaler{
		marshal:   func(pointer any) ([]byte, error) { return marshal(pointer.(Writer)) },
		unmarshal: func(pointer any, data []byte) error { return unmarshal(pointer.(Reader), data) },
		writer:    reflect.TypeFor[Writer](),
		reader:    reflect.TypeFor[Reader](),
	}
}

// marshalers has the one that is least likely to lose anything first.
var marshalers = []*marshaler{
	pair(encoding.BinaryMarshaler.MarshalBinary, encoding.BinaryUnmarshaler.UnmarshalBinary),
	pair(json.Marshaler.MarshalJSON, json.Unmarshaler.UnmarshalJSON),
	pair(encoding.TextMarshaler.MarshalText, encoding.TextUnmarshaler.UnmarshalText),
}

// marshalerOf returns nil unless t is a struct that hides fields, and has a marshaler.
func marshalerOf(t reflect.Type) *marshaler {
	if t.Kind() != reflect.Struct || hiddenField(t) == "" {
		return nil
	}
	pointer := reflect.PointerTo(t)
	for _, m := range marshalers {
		if pointer.Implements(m.writer) && pointer.Implements(m.reader) {
			return m
		}
	}
	return nil
}

// hiddenField returns the name of a field of t that is not sent, or "".
func hiddenField(t reflect.Type) string {
	for field := range t.Fields() {
		if !crosses(field) && field.Name != "_" {
			return field.Name
		}
	}
	return ""
}

var timeType = reflect.TypeFor[time.Time]()

// moment is a time with its location, which all of time's marshalers drop. The
// reading of the monotonic clock stays behind: it counts from a process's start.
type moment struct {
	Seconds, Nanoseconds int64
	Location             string
	Offset               int
	Fixed                bool // the zone has no rules
}

func momentOf(t time.Time) moment {
	zone, offset := t.Zone()
	start, end := t.ZoneBounds()
	return moment{
		Seconds: t.Unix(), Nanoseconds: int64(t.Nanosecond()), Location: t.Location().String(), Offset: offset,
		Fixed: start.IsZero() && end.IsZero() && zone == t.Location().String() && t.Location() != time.UTC,
	}
}

func (m moment) time() time.Time {
	t := time.Unix(m.Seconds, m.Nanoseconds)
	if !m.Fixed {
		location, err := time.LoadLocation(m.Location)
		if err == nil {
			return t.In(location)
		}
	}
	return t.In(time.FixedZone(m.Location, m.Offset))
}
