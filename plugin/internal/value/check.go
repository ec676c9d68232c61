package value

import "reflect"

// Check returns an error if t has a part that crosses only while it is zero.
func Check(t reflect.Type) error { return check(t, map[reflect.Type]bool{}) }

func check(t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] || marshalerOf(t) != nil {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return refuseLocal(t)
	case reflect.Interface:
		if t.NumMethod() > 0 {
			return refuse("the other program cannot know what a %v holds; declare it with a concrete type", t)
		}
	case reflect.Map:
		if err := check(t.Key(), seen); err != nil {
			return err
		}
		return check(t.Elem(), seen)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return check(t.Elem(), seen)
	case reflect.Struct:
		return checkStruct(t, seen)
	}
	return nil
}

func checkStruct(t reflect.Type, seen map[reflect.Type]bool) error {
	if name := hiddenField(t); name != "" {
		return refuseHidden(t, name)
	}
	for field := range t.Fields() {
		if !crosses(field) {
			continue
		}
		if err := check(field.Type, seen); err != nil {
			return within("."+field.Name, err)
		}
	}
	return nil
}
