// Package value encodes the arguments and results of a bridge's calls, so that
// each arrives unchanged or is refused.
//
// A value travels as JSON if decoding that gives the same value. JSON has no NaN,
// mends invalid UTF-8, forgets the type in an interface, and obeys tags and
// marshalers that drop data; such values travel in the exact form of exact.go. The
// sender decodes whatever it is about to send, and compares.
package value

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

// ErrChanged is wrapped by every refusal.
var ErrChanged = errors.New("would not cross unchanged")

// exactMark starts the exact form. No JSON starts with it.
const exactMark = '!'

// maxDepth ends the walk of a value that contains itself.
const maxDepth = 1000

const rebuild = "build both the host and the plugin with the current Verbena"

// Codec encodes for one peer.
type Codec struct {
	// Exact says that the peer knows the exact form.
	Exact bool
}

// Encode returns the encoding of what pointer points to.
func (c Codec) Encode(pointer any) ([]byte, error) {
	v := reflect.ValueOf(pointer).Elem()
	// By value, as version 1 does: a marshaler on the pointer would change the JSON.
	body, jsonErr := json.Marshal(v.Interface())
	if jsonErr == nil {
		jsonErr = c.verify(v, body)
	}
	if jsonErr == nil {
		return body, nil
	}
	tree, err := spell(v, 0)
	if err != nil {
		return nil, err
	}
	body, err = json.Marshal(tree)
	if err != nil {
		return nil, refuse("it is nested too deeply; flatten it")
	}
	body = append([]byte{exactMark}, body...)
	if err := c.verify(v, body); err != nil {
		return nil, err
	}
	if !c.Exact {
		return nil, onlyJSON(jsonErr)
	}
	return body, nil
}

// verify returns an error unless body decodes to v.
func (c Codec) verify(v reflect.Value, body []byte) error {
	decoded := reflect.New(v.Type())
	if err := decode(body, decoded.Interface()); err != nil {
		return refuse("it cannot be read back (%v); send its parts as plain fields", err)
	}
	return comparison{onlyJSON: !c.Exact}.compare(v, decoded.Elem(), 0)
}

func onlyJSON(cause error) error {
	r, ok := errors.AsType[*refusal](cause)
	if !ok {
		return refuse("the other program reads only JSON (%v); %s", cause, rebuild)
	}
	return &refusal{r.path, "the other program reads only JSON, which changes it; " + rebuild}
}

// Decode sets what pointer points to, which is zero. Its error wraps ErrChanged
// if the peer has changed the value, and otherwise means that body is malformed.
func (c Codec) Decode(body []byte, pointer any) error {
	if !c.Exact && hasMendedText(body) {
		return refuse("the other program has replaced bytes that are not UTF-8; %s", rebuild)
	}
	return decode(body, pointer)
}

// hasMendedText relies on encoding/json, which escapes U+FFFD only where it has
// put it in place of an invalid byte.
func hasMendedText(body []byte) bool {
	const escape = `\ufffd`
	return bytes.Contains(body, []byte(escape)) && bytes.Contains(bytes.ReplaceAll(body, []byte(`\\`), []byte("_")), []byte(escape))
}

func decode(body []byte, pointer any) error {
	if len(body) == 0 || body[0] != exactMark {
		return json.Unmarshal(body, pointer)
	}
	var tree any
	if err := json.Unmarshal(body[1:], &tree); err != nil {
		return err
	}
	return fill(reflect.ValueOf(pointer).Elem(), tree)
}

// refusal says which part of a value cannot cross, why, and what to do.
type refusal struct{ path, reason string }

func refuse(format string, args ...any) error { return &refusal{reason: fmt.Sprintf(format, args...)} }

func (r *refusal) Error() string {
	if r.path == "" {
		return fmt.Sprintf("it %v: %s", ErrChanged, r.reason)
	}
	return fmt.Sprintf("its part %.200s %v: %s", r.path, ErrChanged, r.reason)
}

// Unwrap makes a refusal one of the things that a plugin does not support.
func (*refusal) Unwrap() []error { return []error{ErrChanged, errors.ErrUnsupported} }

// within puts a step before the path of a refusal.
func within(step string, err error) error {
	if r, ok := errors.AsType[*refusal](err); ok {
		r.path = step + r.path
	}
	return err
}
