package verbs

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/verbena/verbena/verbs/driver"
)

// markerID names the requests that Drain posts. It is random, so that it takes
// no ID away from applications.
var markerID = rand.Uint64() | 1<<63

// Drain moves the QP to state ERR, and waits until the device touches none of
// its buffers. Every request posted before then has a completion to poll,
// mostly with StatusFlushed. This is how to cancel requests. To use the QP
// again, move it to RESET.
func (qp *QP) Drain(ctx context.Context) error {
	reset, resets := false, 0
	err := qp.inState(func(from QPState) error {
		if reset = from == StateReset; reset {
			return nil
		}
		resets = qp.resetCount()
		return qp.modify(from, QPAttr{State: StateError}, AttrState)
	})
	if err == nil && !reset {
		err = qp.obj.block(ctx, func(ctx context.Context) error {
			if c := qp.obj.hca; c.ref.Has("DrainQP") {
				return c.table.DrainQP(ctx, qp.obj.handle)
			}
			return qp.drainByMarkers(ctx, resets)
		})
	}
	return failed("Drain", err)
}

// drainByMarkers relies on queues flushing in order: when a request posted last
// has completed, so have all before it. Completions met on the way are kept for
// the application. If another goroutine resets the QP, that ends the drain too.
func (qp *QP) drainByMarkers(ctx context.Context, resets int) error {
	needSend, needRecv := qp.send.post != nil, qp.recv.post != nil
	var ah driver.Handle
	if needSend && qp.transport.Like == UD && qp.pd != nil {
		// Even a send that will only be flushed needs a destination.
		table := qp.obj.hca.table
		var err error
		if ah, err = table.CreateAH(qp.pd.obj.handle, qp.PathTo(qp.Endpoint())); err != nil {
			return err
		}
		defer func() { _ = table.DestroyAH(ah) }() // the outcome of the drain matters more
	}
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		for _, cq := range qp.cqs {
			if err := cq.collect(); err != nil {
				return err
			}
		}
		qp.mu.Lock()
		done := qp.resets != resets || qp.markers == 0 && (qp.lastWQE || !qp.shared)
		qp.mu.Unlock()
		if needSend || needRecv {
			if err := qp.postMarkers(ah, resets, &needSend, &needRecv); err != nil {
				return err
			}
		} else if done {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// postMarkers posts the markers that are still needed, where there is room.
func (qp *QP) postMarkers(ah driver.Handle, resets int, needSend, needRecv *bool) error {
	qp.control.Lock()
	defer qp.control.Unlock()
	if qp.resetCount() != resets {
		*needSend, *needRecv = false, false // they would reach the QP's next peer
		return nil
	}
	return qp.unposted(func() error {
		err := errors.Join(
			qp.postMarker(needSend, func() (int, error) {
				return qp.send.post([]driver.SendWR{{ID: markerID, Op: OpSend, Flags: driver.FlagSignaled, AH: ah}})
			}),
			qp.postMarker(needRecv, func() (int, error) { return qp.recv.post([]driver.RecvWR{{ID: markerID}}) }),
		)
		if err != nil {
			return err
		}
		// A receive has no doorbell on some devices; this makes them look.
		return qp.obj.hca.table.ModifyQP(qp.obj.handle, QPAttr{State: StateError}, AttrState)
	})
}

func (qp *QP) postMarker(needed *bool, post func() (int, error)) error {
	if !*needed {
		return nil
	}
	qp.addMarkers(1) // first, since another goroutine may poll it at once
	n, err := post()
	qp.addMarkers(n - 1)
	if *needed = n == 0; errors.Is(err, ErrQueueFull) {
		return nil
	}
	return err
}

func (qp *QP) addMarkers(n int) {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	qp.markers += n
}

func (qp *QP) resetCount() int {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.resets
}
