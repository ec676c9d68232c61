package filter

import (
	"context"
	"fmt"
	"reflect"
	"strings"
)

// What one record shows of a value.
const (
	maxElements = 16
	maxDepth    = 6
)

// renderList spells arguments or results, less contexts and errors.
func renderList(values []reflect.Value) string {
	var parts []string
	for _, v := range values {
		if t := v.Type(); t != reflect.TypeFor[context.Context]() && t != reflect.TypeFor[error]() {
			parts = append(parts, render(v, 0))
		}
	}
	return strings.Join(parts, ", ")
}

// render spells a value. It never looks inside a handle, whose fields the driver
// may be changing.
func render(v reflect.Value, depth int) string {
	switch kind := v.Kind(); {
	case depth > maxDepth:
		return "…"
	case (kind == reflect.Interface || kind == reflect.Pointer) && v.IsNil():
		return "nil"
	case kind == reflect.Interface:
		return renderHandle(v.Elem())
	case kind == reflect.Pointer && depth == 0:
		return renderHandle(v)
	case kind == reflect.Pointer:
		return render(v.Elem(), depth+1)
	}
	if s, ok := reflect.TypeAssert[fmt.Stringer](v); ok {
		return s.String()
	}
	switch v.Kind() {
	case reflect.Struct:
		return renderStruct(v, depth)
	case reflect.Slice, reflect.Array:
		return renderElements(v, depth)
	case reflect.String:
		return fmt.Sprintf("%q", v)
	case reflect.Map:
		return fmt.Sprintf("(%d entries)", v.Len())
	default:
		return fmt.Sprint(v)
	}
}

func renderHandle(v reflect.Value) string {
	switch {
	case v.Kind() == reflect.Pointer:
		return fmt.Sprintf("%v(%#x)", v.Type(), v.Pointer())
	case v.CanInt():
		return fmt.Sprintf("%v(%d)", v.Type(), v.Int())
	case v.CanUint():
		return fmt.Sprintf("%v(%d)", v.Type(), v.Uint())
	}
	return v.Type().String()
}

func renderStruct(v reflect.Value, depth int) string {
	var parts []string
	for field, value := range v.Fields() {
		// A named zero, such as OpWrite or StatusSuccess, says something.
		named := value.CanUint() && value.Type().Size() == 1 && field.Type.Implements(reflect.TypeFor[fmt.Stringer]())
		empty := value.IsZero() || value.Kind() == reflect.Slice && value.Len() == 0
		if field.IsExported() && value.Kind() != reflect.Func && (named || !empty) {
			parts = append(parts, field.Name+":"+render(value, depth+1))
		}
	}
	return "{" + strings.Join(parts, " ") + "}"
}

func renderElements(v reflect.Value, depth int) string {
	if v.Type().Elem().Kind() == reflect.Uint8 {
		return fmt.Sprintf("(%d bytes)", v.Len())
	}
	var parts []string
	for i := range min(v.Len(), maxElements) {
		parts = append(parts, render(v.Index(i), depth+1))
	}
	if v.Len() > maxElements {
		parts = append(parts, fmt.Sprintf("(%d more)", v.Len()-maxElements))
	}
	return "[" + strings.Join(parts, " ") + "]"
}
