package verbs

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/verbena/verbena/verbs/driver"
)

// markerID names the requests that Drain posts. It is random, so that it takes
// no ID away from applications.
var markerID = rand.Uint64() | 1<<63

// How long no completion of a QP must come before Drain gives up on a marker.
const (
	// The device refuses it, as EFA, MANA and erdma do with any post in state ERR.
	quietIfRefused = 20 * time.Millisecond
	// The queue stays full: unsignaled requests that have succeeded are not
	// flushed, and only a later completion would free their slots. Or a UD marker
	// has no destination. Either can happen on any device, however slow its flush.
	quietIfHindered = time.Second
)

// Drain moves the QP to state ERR, and waits until the device touches none of
// its buffers. Every request posted before then has a completion to poll,
// mostly with StatusFlushed. This is how to cancel requests. To use the QP
// again, move it to RESET.
//
// On a device that refuses posts in state ERR, such as EFA or MANA, the buffers
// are free just the same, but only what the device flushes has a completion.
func (qp *QP) Drain(ctx context.Context) error {
	d := drain{qp: qp}
	idle := false
	err := qp.inState(func(from QPState) error {
		idle = from == StateReset
		if idle {
			return nil
		}
		d.resets = qp.resetCount()
		d.mayHaveSent = qp.wasReady || StateRTS <= from && from < StateError
		return qp.modify(from, QPAttr{State: StateError}, AttrState)
	})
	if err == nil && !idle {
		err = qp.obj.block(ctx, func(ctx context.Context) error {
			if c := qp.obj.hca; c.ref.Has("DrainQP") {
				return c.table.DrainQP(ctx, qp.obj.handle)
			}
			return d.run(ctx)
		})
	}
	return failed("Drain", err)
}

// drain is one call of Drain on a driver that has no DrainQP. It relies on queues
// flushing in order: when a marker, posted last, has completed, so have all before
// it. Completions met on the way are kept for the application.
type drain struct {
	qp          *QP
	resets      int  // if another goroutine resets the QP, that ends the drain too
	mayHaveSent bool // the QP has been in RTS
	failures    int  // the QP's count, at the last look

	send, recv markerState
	ah         driver.Handle // of a UD marker
}

type markerState uint8

const (
	markerDone    markerState = iota // posted, or not needed
	markerWanted                     // not tried yet, or the queue was full
	markerRefused                    // the device takes none
	markerNoPath                     // no address handle could be made for it
)

func (d *drain) run(ctx context.Context) error {
	qp := d.qp
	d.plan()
	if d.ah != nil {
		defer func() { _ = qp.obj.hca.table.DestroyAH(d.ah) }() // the outcome of the drain matters more
	}
	quietSince := time.Now()
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		now := time.Now() // before the look, so that a pause of this process is not taken for quiet
		found, err := d.collect()
		if err != nil {
			return err
		}
		if found {
			quietSince = time.Now()
		}
		if err := d.postMarkers(); err != nil {
			return err
		}
		flushed, reset := d.progress()
		switch {
		case reset:
			return nil
		case !flushed:
		case d.send == markerDone && d.recv == markerDone:
			return nil
		case now.Sub(quietSince) >= d.quietNeeded():
			return d.stopByReset()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// plan decides which markers are needed.
func (d *drain) plan() {
	qp := d.qp
	if qp.recv.post != nil {
		d.recv = markerWanted
	}
	if qp.send.post == nil {
		return
	}
	d.send = markerWanted
	if qp.transport.Like == UD && qp.pd != nil {
		// Even a send that will only be flushed needs a destination.
		ah, err := qp.obj.hca.table.CreateAH(qp.pd.obj.handle, qp.PathTo(qp.Endpoint()))
		if err != nil {
			d.send = markerNoPath // the port may have lost its address
			return
		}
		d.ah = ah
	}
}

// collect empties the QP's CQs, and reports whether a completion of the QP has come
// since the last call. Another goroutine may have polled it.
func (d *drain) collect() (found bool, err error) {
	for _, cq := range d.qp.cqs {
		some, err := cq.collect(d.qp.Num())
		if err != nil {
			return false, err
		}
		found = found || some
	}
	d.qp.mu.Lock()
	defer d.qp.mu.Unlock()
	found = found || d.qp.failures != d.failures
	d.failures = d.qp.failures
	return found, nil
}

// progress reports whether all that the device must still deliver has come, and
// whether the QP has been reset.
func (d *drain) progress() (flushed, reset bool) {
	qp := d.qp
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.markers == 0 && (qp.lastWQE || !qp.shared), qp.resets != d.resets
}

func (d *drain) quietNeeded() time.Duration {
	if d.send == markerWanted || d.send == markerNoPath || d.recv == markerWanted {
		return quietIfHindered
	}
	return quietIfRefused
}

// unlessReset runs call while nobody changes the QP or posts to it. After a reset
// it does nothing, since the QP may have its next peer.
func (d *drain) unlessReset(call func() error) error {
	qp := d.qp
	qp.control.Lock()
	defer qp.control.Unlock()
	if qp.resetCount() != d.resets {
		return nil
	}
	return qp.unposted(call)
}

// postMarkers posts the markers that are still wanted, where there is room.
func (d *drain) postMarkers() error {
	if d.send != markerWanted && d.recv != markerWanted {
		return nil
	}
	qp := d.qp
	return d.unlessReset(func() error {
		d.postMarker(&d.send, func() (int, error) {
			return qp.send.post([]driver.SendWR{{ID: markerID, Op: OpSend, Flags: driver.FlagSignaled, AH: d.ah}})
		})
		if !d.mayHaveSent && !qp.send.used {
			// Nothing has run, and a ConnectX calls such a send queue full for ever.
			d.send = markerDone
		}
		d.postMarker(&d.recv, func() (int, error) { return qp.recv.post([]driver.RecvWR{{ID: markerID}}) })
		// A receive has no doorbell on some devices; this makes them look.
		return qp.obj.hca.table.ModifyQP(qp.obj.handle, QPAttr{State: StateError}, AttrState)
	})
}

func (d *drain) postMarker(state *markerState, post func() (int, error)) {
	if *state != markerWanted {
		return
	}
	d.qp.addMarkers(1) // first, since another goroutine may poll it at once
	n, err := post()
	d.qp.addMarkers(n - 1)
	switch {
	case n == 1:
		*state = markerDone
	case !errors.Is(err, ErrQueueFull):
		*state = markerRefused // if the device has gone, the next call says so
	}
}

// stopByReset is for a queue that took no marker. Quiet does not prove that the
// device has let go of its buffers, but a move to RESET does. The QP then returns
// to ERR, and keeps the cause of its failure.
func (d *drain) stopByReset() error {
	qp := d.qp
	return d.unlessReset(func() error {
		qp.mu.Lock()
		attr := qp.initial
		qp.mu.Unlock()
		from := StateError
		for _, to := range []QPState{StateReset, StateInit, StateError} {
			attr.State = to
			required, _, _ := qp.transport.Transition(from, to)
			err := qp.cqs.unpolled(func() error { return qp.obj.hca.table.ModifyQP(qp.obj.handle, attr, required|AttrState) })
			if err != nil {
				return fmt.Errorf("move the QP from %v to %v: %w", from, to, err)
			}
			qp.admit(to)
			from = to
		}
		return nil
	})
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
