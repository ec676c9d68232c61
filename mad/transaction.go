package mad

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/verbena/verbena/mad/driver"
)

// transaction is a request that waits for its answer.
//
// Each attempt has its own transaction ID, because the kernel refuses one that
// it still waits for. An answer to any attempt ends the transaction.
type transaction struct {
	packet driver.Packet // it never changes
	// done is called once, with no lock held, and must not block.
	done func(answer *MAD, err error)

	// The agent's mutex guards the rest.
	tids     []uint32
	timer    *time.Timer
	deadline time.Time
	incoming *rmppReceiver // set once an answer of many segments has begun
	finished bool
}

func (a *Agent) newTransaction(m *MAD) (*transaction, error) {
	if m == nil {
		return nil, fmt.Errorf("mad: %w: the request is nil", ErrInvalid)
	}
	if !m.Method.isAnswered() {
		return nil, a.wrap(m, fmt.Errorf("%w: the method has no answer; use Send", ErrInvalid))
	}
	request, err := a.complete(m)
	t := new(transaction)
	if err == nil {
		err = request.packet(&t.packet)
	}
	if err != nil {
		return nil, a.wrap(m, err)
	}
	t.packet.Timeout = a.options.Timeout
	return t, nil
}

// request returns what t sends. Only failures need it, so it is not kept.
func (t *transaction) request() *MAD {
	m, _ := received(&t.packet) // what has been encoded decodes
	return m
}

// acquire waits for room in the window.
func (a *Agent) acquire(ctx context.Context) error {
	if a.life.Err() != nil {
		return context.Cause(a.life)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case a.window <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-a.life.Done():
		return context.Cause(a.life)
	}
}

func (a *Agent) tryAcquire() bool {
	select {
	case a.window <- struct{}{}:
		return true
	default:
		return false
	}
}

// start sends the first attempts of transactions that have room in the window.
// It puts their packets in scratch, which it returns for the next call.
func (a *Agent) start(scratch []driver.Packet, ts ...*transaction) []driver.Packet {
	packets := scratch[:0]
	a.mu.Lock()
	for _, t := range ts {
		packets = append(packets, a.nextAttempt(t))
	}
	a.mu.Unlock()
	a.sendAttempts(ts, packets)
	return packets
}

// nextAttempt returns the request under a new ID. The mutex is held.
func (a *Agent) nextAttempt(t *transaction) driver.Packet {
	tid := a.newTID()
	a.pending[tid] = t
	t.tids = append(t.tids, tid)
	a.restartTimer(t, a.options.Timeout)
	p := t.packet
	p.SetTID(uint64(tid))
	return p
}

// newTID returns an ID that no transaction has. The mutex is held.
func (a *Agent) newTID() uint32 {
	for a.lastTID++; a.pending[a.lastTID] != nil; {
		a.lastTID++
	}
	return a.lastTID
}

func (a *Agent) restartTimer(t *transaction, wait time.Duration) {
	t.deadline = time.Now().Add(wait)
	if t.timer == nil {
		t.timer = time.AfterFunc(wait, func() { a.expired(t) })
	} else {
		t.timer.Reset(wait)
	}
}

func (a *Agent) sendAttempts(ts []*transaction, packets []driver.Packet) {
	if a.options.Logger.Enabled(a.life, slog.LevelDebug) {
		for i := range packets {
			if m, err := received(&packets[i]); err == nil {
				a.log(slog.LevelDebug, "sending", m)
			}
		}
	}
	for len(packets) > 0 {
		n, err := a.transmit(packets)
		if err == nil {
			return
		}
		a.finish(ts[n], nil, err)
		ts, packets = ts[n+1:], packets[n+1:]
	}
}

func (a *Agent) expired(t *transaction) {
	a.mu.Lock()
	switch {
	case t.finished || time.Now().Before(t.deadline): // overtaken while it waited for the mutex
		a.mu.Unlock()
	case t.incoming != nil:
		a.stalled(t)
	default:
		a.retry(t)
	}
}

// lost takes the driver's word that an attempt will get no answer.
func (a *Agent) lost(tid uint32) {
	a.mu.Lock()
	if t := a.pending[tid]; t != nil && t.incoming == nil && t.tids[len(t.tids)-1] == tid {
		a.retry(t)
		return
	}
	a.mu.Unlock()
}

// retry sends the next attempt or gives up. It releases the mutex.
func (a *Agent) retry(t *transaction) {
	attempts, request := len(t.tids), t.request()
	request.TID = uint64(t.tids[attempts-1])
	if attempts >= a.options.Attempts {
		a.mu.Unlock()
		a.log(slog.LevelWarn, "no answer", request, "attempts", attempts)
		a.finish(t, nil, fmt.Errorf("%w after %d attempts", ErrTimeout, attempts))
		return
	}
	packets := []driver.Packet{a.nextAttempt(t)}
	a.mu.Unlock()
	a.log(slog.LevelInfo, "no answer yet, sending again", request, "attempts", attempts)
	a.sendAttempts([]*transaction{t}, packets)
}

// answered takes a response, or one segment of it.
func (a *Agent) answered(m *MAD, rmpp rmppHeader) {
	a.mu.Lock()
	t := a.pending[uint32(m.TID)]
	switch {
	case t == nil:
		ack, settled := a.settled.find(m)
		a.mu.Unlock()
		if settled && rmpp.active() && rmpp.kind == rmppData {
			a.control(m, ack)
		}
		a.log(slog.LevelInfo, "answer dropped: it is late or a duplicate", m)
	case rmpp.active():
		a.segment(t, m, rmpp)
	default:
		a.mu.Unlock()
		a.finish(t, m, nil)
	}
}

// finish ends a transaction, unless something else has done so first.
func (a *Agent) finish(t *transaction, answer *MAD, err error) {
	a.mu.Lock()
	if t.finished {
		a.mu.Unlock()
		return
	}
	t.finished = true
	t.timer.Stop()
	for _, tid := range t.tids {
		delete(a.pending, tid)
	}
	if answer != nil {
		answer.Attempts = len(t.tids)
	}
	a.mu.Unlock()
	<-a.window
	if err != nil {
		err = a.wrap(t.request(), err)
	}
	t.done(answer, err)
}

// failAll ends all that is under way. Whatever starts later fails in transmit.
func (a *Agent) failAll(err error) {
	a.mu.Lock()
	pending := make([]*transaction, 0, len(a.pending))
	for _, t := range a.pending {
		pending = append(pending, t)
	}
	for key, s := range a.outgoing {
		s.timer.Stop()
		delete(a.outgoing, key)
	}
	for key := range a.incoming {
		a.dropRequest(key)
	}
	a.mu.Unlock()
	for _, t := range pending {
		a.finish(t, nil, err)
	}
}
