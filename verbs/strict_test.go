package verbs_test

import (
	"context"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/verbs/driver"
)

// strict fails the test when verbs breaks a promise that package driver makes.
// The userspace device would forgive most of them; hardware would not.
func strict(t testing.TB) disguise {
	return func(table *driver.Table) {
		r := &referee{t: t, live: map[driver.Handle]*tracked{}}
		t.Cleanup(func() { assert.Empty(t, r.live, "objects that were never destroyed") })
		for field, fn := range reflect.ValueOf(table).Elem().Fields() {
			if field.IsExported() && !fn.IsNil() {
				fn.Set(r.control(field.Name, reflect.ValueOf(fn.Interface())))
			}
		}
	}
}

type referee struct {
	t    testing.TB
	mu   sync.Mutex
	live map[driver.Handle]*tracked
}

type tracked struct {
	uses    []driver.Handle
	running []string
}

func destroys(call string) bool {
	return strings.HasPrefix(call, "De") && call != "DetachMulticast" || call == "CloseContext"
}

// clash reports whether two calls on one object may not overlap.
func clash(a, b string) bool {
	oneOf := func(call string, calls ...string) bool { return slices.Contains(calls, call) }
	return destroys(a) ||
		a == b && oneOf(a, "PostSend", "PostRecv", "Wait", "NextEvent") ||
		oneOf(a, "ModifyQP", "ModifySRQ") && oneOf(b, "PostSend", "PostRecv") ||
		oneOf(a, "Poll", "Arm", "ResizeCQ") && oneOf(b, "Poll", "Arm", "ResizeCQ", "clean")
}

// enter records a call on the first handle, which only names the others.
func (r *referee) enter(call string, handles ...driver.Handle) (leave func()) {
	defer runtime.Gosched() // to invite an overlap
	r.mu.Lock()
	defer r.mu.Unlock()
	var leaves []func()
	for i, handle := range handles {
		o, as := r.live[handle], call
		if o == nil {
			r.t.Errorf("%s got a %T that is not alive", call, handle)
			continue
		}
		if i > 0 {
			as = "argument"
		}
		for _, other := range o.running {
			assert.False(r.t, clash(as, other) || clash(other, as), "%s overlaps %s", as, other)
		}
		for _, user := range r.live {
			assert.False(r.t, destroys(as) && slices.Contains(user.uses, handle), "%s of what is in use", as)
		}
		o.running = append(o.running, as)
		leaves = append(leaves, func() {
			at := slices.Index(o.running, as)
			o.running = slices.Delete(o.running, at, at+1)
		})
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, leave := range leaves {
			leave()
		}
	}
}

func (r *referee) control(call string, fn reflect.Value) reflect.Value {
	return reflect.MakeFunc(fn.Type(), func(args []reflect.Value) []reflect.Value {
		var handles []driver.Handle
		cleans := call == "DestroyQP"
		for _, arg := range args {
			switch value := arg.Interface().(type) {
			case driver.QPConfig:
				handles = append(handles, value.SendCQ, value.RecvCQ)
				if value.SRQ != nil {
					handles = append(handles, value.SRQ)
				}
			case driver.QPAttr:
				cleans = value.State == driver.StateReset
			default:
				if arg.Type() == reflect.TypeFor[driver.Handle]() {
					handles = append(handles, value)
				}
			}
		}
		defer r.enter(call, handles...)()
		if cleans {
			for _, cq := range r.usesOf(handles[0])[1:3] {
				defer r.enter("clean", cq)()
			}
		}
		results := fn.Call(args)
		if len(results) > 0 && results[len(results)-1].IsNil() {
			r.mu.Lock()
			defer r.mu.Unlock()
			if destroys(call) {
				delete(r.live, handles[0])
			} else if handle := r.created(&results[0]); handle != nil {
				r.live[handle] = &tracked{uses: handles}
			}
		}
		return results
	})
}

func (r *referee) usesOf(handle driver.Handle) []driver.Handle {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.live[handle].uses
}

// created returns the handle in a result, if it has one, and watches its hot path.
func (r *referee) created(result *reflect.Value) driver.Handle {
	switch o := result.Interface().(type) {
	case driver.MR:
		return o.Handle
	case driver.MW:
		return o.Handle
	case driver.CQ:
		inner := o
		o.Poll = watched(r, "Poll", o.Handle, o.Poll)
		o.Arm = func(only bool) error { defer r.enter("Arm", o.Handle)(); return inner.Arm(only) }
		o.Wait = func(ctx context.Context) error { defer r.enter("Wait", o.Handle)(); return inner.Wait(ctx) }
		*result = reflect.ValueOf(o)
		return o.Handle
	case driver.SRQ:
		o.PostRecv = watched(r, "PostRecv", o.Handle, o.PostRecv)
		*result = reflect.ValueOf(o)
		return o.Handle
	case driver.QP:
		o.PostSend, o.PostRecv = watched(r, "PostSend", o.Handle, o.PostSend), watched(r, "PostRecv", o.Handle, o.PostRecv)
		*result = reflect.ValueOf(o)
		return o.Handle
	}
	if result.Type() == reflect.TypeFor[driver.Handle]() {
		return result.Interface()
	}
	return nil
}

func watched[T any](r *referee, call string, handle driver.Handle, fn func([]T) (int, error)) func([]T) (int, error) {
	return func(items []T) (int, error) {
		handles := []driver.Handle{handle}
		wrs, _ := any(items).([]driver.SendWR)
		for _, wr := range wrs {
			if wr.Op == driver.OpBindMW {
				handles = append(handles, wr.Bind.MW, wr.Bind.MR)
			} else if wr.AH != nil {
				handles = append(handles, wr.AH)
			}
		}
		defer r.enter(call, handles...)()
		return fn(items)
	}
}
