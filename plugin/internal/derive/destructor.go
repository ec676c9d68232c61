package derive

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

var destroyingWords = []string{"Close", "Destroy", "Dealloc", "Deregister", "Free"}

// noDestructor, in a tag, is for a handle that no call of the table ends.
const noDestructor = "-"

// canDestroy reports whether it is plain which object the call would destroy.
func (c *call) canDestroy() bool { return c.onObject && c.in.handles() == 1 }

// markByName is for Rules.ByName.
func (c *call) markByName(rules Rules) {
	verb, _ := splitName(c.field.Name)
	named := slices.Contains(destroyingWords, verb) || slices.Contains(rules.Destroys, c.field.Name)
	c.destroys = named && c.canDestroy()
}

// markDestructors marks the calls that c's tag names. Without one for each handle
// that c returns, the plugin would keep the object, and hand it to the driver after
// its end.
func (c *call) markDestructors(calls []*call) error {
	names := strings.FieldsFunc(c.field.Tag.Get("destroy"), func(r rune) bool { return r == ',' || r == ' ' })
	handles := c.out.handles()
	if handles > 0 && len(names) == 0 {
		return errors.New("it returns an any, which is a handle; name the call that ends it with the tag " +
			`destroy:"Name", or destroy:"-" if this table has none`)
	}
	if len(names) != handles {
		return fmt.Errorf("its tag destroy needs a name for each handle, and there are %d in its results", handles)
	}
	for _, name := range names {
		i := slices.IndexFunc(calls, func(other *call) bool { return other.field.Name == name })
		switch {
		case name == noDestructor:
		case i < 0:
			return fmt.Errorf("the table has no call %q, which its tag destroy names", name)
		case !calls[i].canDestroy():
			return fmt.Errorf("its destructor %s must take the handle first, and no other handle", name)
		default:
			calls[i].destroys = true
		}
	}
	return nil
}

// handles counts the places for a handle. Those in a slice count once.
func (s *Shape) handles() int {
	switch {
	case s.local.Kind() == reflect.Interface:
		return 1
	case s.element != nil:
		return s.element.handles()
	}
	count := 0
	for _, f := range s.fields {
		count += f.shape.handles()
	}
	return count
}
