package perf

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/verbena/verbena/internal/spin"
	"github.com/verbena/verbena/verbs"
)

// stallLimit is how long a polling client waits for any one completion. A
// server waits as long as its client is connected.
const stallLimit = time.Minute

// begin makes the end's waits last no longer than ctx.
func (e *end) begin(ctx context.Context) {
	e.ctx, e.backoff = ctx, backoff{alone: runtime.GOMAXPROCS(0) == 1}
	if !e.server {
		e.backoff.timeout = stallLimit
	}
}

// poll returns the completions that are ready, all successful.
func (e *end) poll() ([]verbs.WC, error) {
	n, err := e.cq.Poll(e.wcs[:])
	return e.checked(n, err)
}

// await is like poll, and waits for at least one.
func (e *end) await() ([]verbs.WC, error) {
	if e.Events {
		n, err := e.cq.Wait(e.ctx, e.wcs[:])
		if err != nil && e.ctx.Err() != nil {
			err = context.Cause(e.ctx)
		}
		return e.checked(n, err)
	}
	for {
		if n, err := e.cq.Poll(e.wcs[:]); n > 0 || err != nil {
			e.backoff.done()
			return e.checked(n, err)
		}
		if err := e.backoff.idle(e.ctx); err != nil {
			return nil, err
		}
	}
}

func (e *end) checked(n int, err error) ([]verbs.WC, error) {
	for i := range n {
		if wc := &e.wcs[i]; wc.Status != verbs.StatusSuccess {
			return nil, e.explain(wc)
		}
	}
	return e.wcs[:n], err
}

// explain prefers the first cause to a flush error.
func (e *end) explain(wc *verbs.WC) error {
	for _, qp := range e.qps {
		if err := qp.Err(); err != nil {
			return err
		}
	}
	return wc.Err()
}

const (
	// A peer on another core mostly answers within this many empty polls.
	spinPolls = 256
	// After this many waits in a row that outlast them, the peer is taken to
	// share our core, where it cannot answer until we yield,
	slowWaits = 2
	// and this many waits yield from the start, before one tries spinning again.
	eagerWaits = 1024
)

var errStalled = errors.New("the test has stalled")

// A backoff paces a polling loop. Yielding costs a system call, which would
// show in the latency, so it yields only where spinning has proved useless.
type backoff struct {
	alone   bool          // there is no other P for the program's other goroutines
	timeout time.Duration // for one wait; 0 is for ever

	empty, slow, eager int
	since              time.Time
}

// idle follows a poll that found nothing.
func (b *backoff) idle(ctx context.Context) error {
	b.empty++
	if b.empty <= spinPolls && b.eager == 0 {
		return nil
	}
	b.yield()
	switch {
	case b.empty <= spinPolls:
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case b.empty == spinPolls+1:
		b.since = time.Now()
	case b.empty%1024 == 0 && b.timeout > 0 && time.Since(b.since) > b.timeout:
		return fmt.Errorf("%w: nothing came for %v", errStalled, b.timeout)
	}
	return nil
}

func (b *backoff) yield() {
	spin.Yield()
	if b.alone {
		runtime.Gosched()
	}
}

// done ends a wait.
func (b *backoff) done() {
	switch {
	case b.empty == 0:
	case b.eager > 0:
		b.eager--
	case b.empty <= spinPolls:
		b.slow = 0
	default:
		b.slow++
		if b.slow >= slowWaits {
			b.eager = eagerWaits
		}
	}
	b.empty = 0
}
