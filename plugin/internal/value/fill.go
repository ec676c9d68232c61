package value

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"
)

// fill undoes spell. v is zero, and the tree is not trusted.
func fill(v reflect.Value, tree any) error {
	switch tree := tree.(type) {
	case nil:
		return nil
	case bool:
		if v.Kind() == reflect.Bool {
			v.SetBool(tree)
			return nil
		}
	case string:
		return fillLeaf(v, tree)
	case []any:
		return fillFromList(v, tree)
	case map[string]any:
		if v.Kind() == reflect.Struct {
			return fillStruct(v, tree)
		}
	}
	return misfit(v)
}

func misfit(v reflect.Value) error { return fmt.Errorf("what came is no %v", v.Type()) }

func fillLeaf(v reflect.Value, text string) error {
	switch {
	case v.CanInt():
		n, err := strconv.ParseInt(text, 10, v.Type().Bits())
		v.SetInt(n)
		return err
	case v.CanUint():
		n, err := strconv.ParseUint(text, 10, v.Type().Bits())
		v.SetUint(n)
		return err
	case v.CanFloat():
		bits, err := strconv.ParseUint(text, 10, 64)
		v.SetFloat(math.Float64frombits(bits))
		return err
	}
	data, err := base64.StdEncoding.DecodeString(text)
	switch {
	case err != nil:
		return err
	case v.Kind() == reflect.String:
		v.SetString(string(data))
	case isBytes(v.Type()):
		v.SetBytes(data)
	case marshalerOf(v.Type()) != nil:
		return marshalerOf(v.Type()).unmarshal(v.Addr().Interface(), data)
	default:
		return misfit(v)
	}
	return nil
}

func fillFromList(v reflect.Value, list []any) error {
	switch kind := v.Kind(); {
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), len(list), len(list)))
		return fillElements(v, list)
	case kind == reflect.Array && len(list) == v.Len():
		return fillElements(v, list)
	case kind == reflect.Map && len(list)%2 == 0:
		return fillMap(v, list)
	case kind == reflect.Pointer && len(list) == 1:
		v.Set(reflect.New(v.Type().Elem()))
		return fill(v.Elem(), list[0])
	case kind == reflect.Interface && len(list) == 2:
		name, _ := list[0].(string)
		held := dynamicTypes[name]
		if held == nil || !held.AssignableTo(v.Type()) {
			return misfit(v)
		}
		element := reflect.New(held).Elem()
		err := fill(element, list[1])
		v.Set(element)
		return err
	case v.CanComplex() && len(list) == 2:
		var parts [2]float64
		err := fillElements(reflect.ValueOf(&parts).Elem(), list)
		v.SetComplex(complex(parts[0], parts[1]))
		return err
	}
	return misfit(v)
}

func fillElements(v reflect.Value, list []any) error {
	for i, tree := range list {
		if err := fill(v.Index(i), tree); err != nil {
			return err
		}
	}
	return nil
}

func fillMap(v reflect.Value, list []any) error {
	v.Set(reflect.MakeMap(v.Type()))
	for ; len(list) > 0; list = list[2:] {
		key := reflect.New(v.Type().Key()).Elem()
		element := reflect.New(v.Type().Elem()).Elem()
		if err := errors.Join(fill(key, list[0]), fill(element, list[1])); err != nil {
			return err
		}
		if !key.Comparable() {
			return misfit(key)
		}
		v.SetMapIndex(key, element)
	}
	return nil
}

func fillStruct(v reflect.Value, object map[string]any) error {
	if v.Type() == timeType {
		var m moment
		err := fillStruct(reflect.ValueOf(&m).Elem(), object)
		*v.Addr().Interface().(*time.Time) = m.time()
		return err
	}
	for field, part := range v.Fields() {
		if !crosses(field) {
			continue
		}
		if err := fill(reveal(part), object[keyOf(field)]); err != nil {
			return fmt.Errorf("%s: %w", field.Name, err)
		}
	}
	return nil
}
