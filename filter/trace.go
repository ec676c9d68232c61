package filter

import (
	"context"
	"log/slog"
	"reflect"
	"time"

	"github.com/verbena/verbena/iface"
)

// LevelHotPath is the level at which [Trace] logs posts, polls and the other
// functions that create calls return. The calls of tables are logged at
// [slog.LevelDebug].
const LevelHotPath = slog.LevelDebug - 4

// Trace returns a filter over p that logs every call when it returns. A nil
// logger means [slog.Default].
//
// The message is the name of the call. The attributes are "args", "results",
// "err" and "took", where the call has them. Handles are shown by type and
// address, fields that are zero are left out, and of a payload only the length
// is shown. Memory keys are shown, so keep the log as private as the memory.
// Polls that find nothing and the Progress call of verbs are not logged, because
// programs spin on them.
//
// While the level is disabled, the hot paths that [Count] names do not allocate.
func Trace(p iface.Provider, logger *slog.Logger) iface.Provider {
	if logger == nil {
		logger = slog.Default()
	}
	return &provider{below: p, decorate: tracer{logger}.decorate}
}

type tracer struct{ logger *slog.Logger }

func (t tracer) decorate(s site, fn reflect.Value) reflect.Value {
	if s.name == "verbs.Progress" {
		return fn
	}
	level := slog.LevelDebug
	if s.inner {
		level = LevelHotPath
	}
	enabled := func() bool { return t.logger.Enabled(context.Background(), level) }
	logging := reflect.MakeFunc(fn.Type(), func(args []reflect.Value) []reflect.Value {
		start := time.Now()
		results := call(fn, args)
		if took := time.Since(start); enabled() {
			t.log(level, s.name, args, results, took)
		}
		return results
	})
	keep := func(err error) error { return err }
	if wrapped := direct(fn, hooks{before: enabled, detour: logging, after: keep}); wrapped.IsValid() {
		return wrapped
	}
	return logging
}

func (t tracer) log(level slog.Level, name string, args, results []reflect.Value, took time.Duration) {
	err := errorOf(results)
	if last := len(args) - 1; last >= 0 && args[last].Kind() == reflect.Slice && len(results) == 2 && results[0].Kind() == reflect.Int {
		// A batch: the count says how much of the slice the call dealt with,
		// and an error is about the next element.
		n := int(results[0].Int())
		if n == 0 && err == nil {
			return
		}
		if err != nil {
			n++
		}
		if args[last].Type().Elem().Kind() == reflect.Struct {
			args = append(args[:last:last], args[last].Slice(0, max(0, min(n, args[last].Len()))))
		}
	}
	attrs := make([]slog.Attr, 0, 4)
	if text := renderList(args); text != "" {
		attrs = append(attrs, slog.String("args", text))
	}
	if text := renderList(results); text != "" {
		attrs = append(attrs, slog.String("results", text))
	}
	if err != nil {
		attrs = append(attrs, slog.Any("err", err))
	}
	t.logger.LogAttrs(context.Background(), level, name, append(attrs, slog.Duration("took", took))...)
}
