package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/verbena/verbena/registry"
)

// A parent writes orders to its worker as JSON. The worker answers each with one
// line that starts with answerMark, because drivers may print there too. The
// number in the mark is the version of this protocol.
const answerMark = "verbena-conformance-worker-1 "

// order has one of its first four fields set.
type order struct {
	Start   *settings
	Run     string
	Measure bool
	Close   bool
	Swap    bool
}

type answer struct {
	Survey  survey
	Outcome outcome
	Figures []Figure
	Error   string
	// Kind is one more than the index in errorKinds of what Error wraps, or 0.
	Kind int
}

// errorKinds are the errors that callers tell apart.
var errorKinds = []error{ErrOptions, registry.ErrNoDevice, registry.ErrBadName}

// workerError is an error that came from a worker.
type workerError struct {
	text string
	kind error
}

func (e workerError) Error() string { return e.text }
func (e workerError) Unwrap() error { return e.kind }

func (a answer) err() error {
	switch {
	case a.Error == "":
		return nil
	case a.Kind > 0 && a.Kind <= len(errorKinds):
		return workerError{a.Error, errorKinds[a.Kind-1]}
	}
	return errors.New(a.Error)
}

// ServeWorker is the child's side of [Options.Worker]. It runs cases as its
// parent orders through in and out, and returns when the parent has finished or
// died. The process should then exit.
func ServeWorker(ctx context.Context, h Harness, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	orders := make(chan order)
	go func() {
		defer cancel() // so that a running case ends with the parent
		for dec := json.NewDecoder(in); ; {
			var o order
			if dec.Decode(&o) != nil {
				return
			}
			select {
			case orders <- o:
			case <-ctx.Done():
				return
			}
		}
	}()

	w := worker{harness: h}
	defer func() { _ = w.close() }() // there is nobody left to tell
	for {
		select {
		case <-ctx.Done():
			return nil
		case o := <-orders:
			a, err := w.obey(ctx, o)
			if err != nil {
				a.Error = clip(err.Error())
				a.Kind = 1 + slices.IndexFunc(errorKinds, func(kind error) bool { return errors.Is(err, kind) })
			}
			line, err := json.Marshal(a)
			if err == nil {
				_, err = fmt.Fprintf(out, "\n%s%s\n", answerMark, line)
			}
			if err != nil {
				return fmt.Errorf("conformance: answering the parent: %w", err)
			}
		}
	}
}

type worker struct {
	harness Harness
	engine  *engine
}

func (w *worker) obey(ctx context.Context, o order) (a answer, err error) {
	_, known := catalog().cases[o.Run]
	switch {
	case o.Start != nil && w.engine == nil:
		var e *engine
		if e, a.Survey, err = startEngine(ctx, w.harness, *o.Start); err == nil {
			w.engine = e
		}
	case w.engine == nil:
		err = errors.New("the worker has no open device")
	case o.Measure:
		a.Figures, err = w.engine.measure(ctx)
	case o.Close:
		err = w.close()
	case known:
		a.Outcome = w.engine.run(ctx, o.Run, o.Swap)
	default:
		err = fmt.Errorf("the worker has no case %q; build it from the same version", o.Run)
	}
	return a, err
}

func (w *worker) close() error {
	e := w.engine
	if w.engine = nil; e == nil {
		return nil
	}
	return e.close()
}
