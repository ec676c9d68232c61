package verbstest

import (
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

// FailNext makes the driver's next call of that name do nothing and return err.
// The name is a field of driver.Table, such as "CreateQP" or "RegisterMR", or one
// of "PostSend", "PostRecv" and "Poll".
func (e *End) FailNext(call string, err error) {
	e.t.Helper()
	field, inTable := reflect.TypeFor[driver.Table]().FieldByName(call)
	if err == nil || !slices.Contains(hotCalls, call) && (!inTable || !canFail(field)) {
		e.t.Fatalf("verbstest: FailNext needs an error, and the name of a call that can fail; %q is none", call)
	}
	f := &e.failing
	f.mu.Lock()
	defer f.mu.Unlock()
	f.planned = append(f.planned, failure{call, err})
	f.pending.Store(true)
}

var hotCalls = []string{"PostSend", "PostRecv", "Poll"}

// canFail leaves out NextEvent, in which verbs is always waiting already.
func canFail(call reflect.StructField) bool {
	return call.IsExported() && call.Type.NumOut() > 0 && call.Name != "NextEvent"
}

type failure struct {
	call string
	err  error
}

// failures is a filter that fails planned calls.
type failures struct {
	pending atomic.Bool // keeps the lock off the hot path
	mu      sync.Mutex
	planned []failure
}

func (f *failures) take(call string) error {
	if !f.pending.Load() {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.IndexFunc(f.planned, func(p failure) bool { return p.call == call })
	if i < 0 {
		return nil
	}
	err := f.planned[i].err
	f.planned = slices.Delete(f.planned, i, i+1)
	f.pending.Store(len(f.planned) > 0)
	return err
}

func (f *failures) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.planned = nil
}

func (f *failures) wrapper() iface.Wrapper {
	return driver.Def.Wrap(func(table *driver.Table) {
		for field, fn := range reflect.ValueOf(table).Elem().Fields() {
			if canFail(field) {
				fn.Set(f.control(field.Name, reflect.ValueOf(fn.Interface())))
			}
		}
		inner := *table
		table.CreateCQ = func(hca driver.Handle, config driver.CQConfig) (driver.CQ, error) {
			cq, err := inner.CreateCQ(hca, config)
			cq.Poll = hot(f, "Poll", cq.Poll)
			return cq, err
		}
		table.CreateSRQ = func(pd driver.Handle, config driver.SRQConfig) (driver.SRQ, error) {
			srq, err := inner.CreateSRQ(pd, config)
			srq.PostRecv = hot(f, "PostRecv", srq.PostRecv)
			return srq, err
		}
		table.CreateQP = func(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
			qp, err := inner.CreateQP(pd, config)
			qp.PostSend, qp.PostRecv = hot(f, "PostSend", qp.PostSend), hot(f, "PostRecv", qp.PostRecv)
			return qp, err
		}
	})
}

// control wraps a function whose last result is an error.
func (f *failures) control(name string, fn reflect.Value) reflect.Value {
	return reflect.MakeFunc(fn.Type(), func(args []reflect.Value) (results []reflect.Value) {
		err := f.take(name)
		if err == nil {
			return fn.Call(args)
		}
		for result := range fn.Type().Outs() {
			results = append(results, reflect.Zero(result))
		}
		results[len(results)-1] = reflect.ValueOf(&err).Elem()
		return results
	})
}

func hot[T any](f *failures, name string, fn func([]T) (int, error)) func([]T) (int, error) {
	return func(items []T) (int, error) {
		if err := f.take(name); err != nil {
			return 0, err
		}
		return fn(items)
	}
}
