package mad

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/verbena/verbena/mad/driver"
)

// Result is one slot of a batch: an answer, or why there is none.
type Result struct {
	_ struct{}
	// Answer may have a Status that is not zero.
	Answer *MAD
	Err    error
}

// Decode reads the attribute of the answer. If there is an Err, or the answer
// has a Status, it returns that instead.
func (r Result) Decode(attr Attribute) error {
	if r.Err != nil {
		return r.Err
	}
	return r.Answer.Decode(attr)
}

// Batch sends requests, a window of them at a time, and waits for all. Slot i
// of the results belongs to request i, and there is a slot for every request
// even when there is an error.
//
// The batch succeeds if any request was answered, whatever the status. If none
// was, it fails with ErrTimeout, or with the first error if none timed out. It
// also fails if the context, the agent or the device ends before it does.
func (a *Agent) Batch(ctx context.Context, requests []*MAD) ([]Result, error) {
	results := a.run(ctx, requests)
	var timeout, other error
	answered := len(results) == 0
	for _, r := range results {
		switch {
		case r.Err == nil:
			answered = true
		case errors.Is(r.Err, ErrTimeout):
			timeout = ErrTimeout
		case ctx.Err() != nil && errors.Is(r.Err, ctx.Err()), errors.Is(r.Err, ErrRemoved),
			a.life.Err() != nil && errors.Is(r.Err, context.Cause(a.life)):
			return results, r.Err
		case other == nil:
			other = r.Err
		}
	}
	switch {
	case answered:
		return results, nil
	case timeout != nil:
		return results, fmt.Errorf("mad: batch of %d %v requests: %w", len(requests), a.class, timeout)
	}
	return results, other
}

func (a *Agent) run(ctx context.Context, requests []*MAD) []Result {
	results := make([]Result, len(requests))
	// Each slot is written once, before its count goes; so all are written
	// before allDone is closed. This function holds one count too.
	var remaining atomic.Int64
	remaining.Store(int64(len(requests)) + 1)
	allDone := make(chan struct{})
	countDown := func() {
		if remaining.Add(-1) == 0 {
			close(allDone)
		}
	}

	// A slot lets go of its transaction when that ends, so that a long batch
	// holds no more of them than the window does.
	underWay := make([]atomic.Pointer[transaction], len(requests))
	var ready []*transaction
	var scratch []driver.Packet
	flush := func() {
		if len(ready) > 0 {
			scratch = a.start(scratch, ready...)
			ready = ready[:0]
		}
	}
	for i, request := range requests {
		t, err := a.newTransaction(request)
		// All that fits the window goes to the driver in one call.
		if err == nil && (ctx.Err() != nil || !a.tryAcquire()) {
			flush()
			err = a.wrap(request, a.acquire(ctx))
		}
		if err != nil {
			results[i].Err = err
			countDown()
			continue
		}
		t.done = func(answer *MAD, err error) {
			results[i] = Result{Answer: answer, Err: err}
			underWay[i].Store(nil)
			countDown()
		}
		underWay[i].Store(t)
		ready = append(ready, t)
	}
	flush()
	countDown()

	select {
	case <-allDone:
	case <-ctx.Done():
		for i := range underWay {
			if t := underWay[i].Load(); t != nil {
				a.finish(t, nil, ctx.Err())
			}
		}
		<-allDone
	}
	return results
}

// Do sends a request and returns its answer, which may have a Status.
func (a *Agent) Do(ctx context.Context, request *MAD) (*MAD, error) {
	r := a.run(ctx, []*MAD{request})[0]
	return r.Answer, r.Err
}

// Get reads an attribute into attr. What attr holds is sent along: that is how
// PortCounters names its port. A status that is not zero is an error.
func (a *Agent) Get(ctx context.Context, from Target, modifier uint32, attr Attribute) error {
	return a.exchange(ctx, from, MethodGet, modifier, attr)
}

// Set writes attr, and replaces it with the value that results. A status that
// is not zero is an error. If an answer is lost, the target sees the Set twice.
// Bits that the type of attr does not know are sent as zero.
func (a *Agent) Set(ctx context.Context, to Target, modifier uint32, attr Attribute) error {
	return a.exchange(ctx, to, MethodSet, modifier, attr)
}

func (a *Agent) exchange(ctx context.Context, to Target, method Method, modifier uint32, attr Attribute) error {
	request, err := NewRequest(to, method, modifier, attr)
	if err != nil {
		return err
	}
	answer, err := a.Do(ctx, request)
	if err != nil {
		return err
	}
	return answer.Decode(attr)
}

// GetTable asks subnet administration for the records that equal like in the
// fields that componentMask selects. A mask of zero selects every record.
func GetTable[T any, P interface {
	*T
	Attribute
}](ctx context.Context, sa *Agent, sm Target, like T, componentMask uint64) ([]T, error) {
	request, err := NewRequest(sm, MethodGetTable, 0, P(&like))
	if err != nil {
		return nil, err
	}
	request.ComponentMask = componentMask
	answer, err := sa.Do(ctx, request)
	if err != nil {
		return nil, err
	}
	return Records[T, P](answer)
}
