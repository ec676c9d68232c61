package verbs_test

import (
	"context"
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

func TestDrainGivesEveryRequestOneCompletion(t *testing.T) {
	for name, disguises := range map[string][]disguise{"by the driver": nil, "by markers": {likeHardware}} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, append(disguises, strict(t))...)
			drained := func(qp *verbs.QP) (ids []uint64) {
				require.NoError(t, qp.Drain(patience(t)))
				require.NoError(t, qp.Drain(patience(t)))
				for _, wc := range h.polled() {
					assert.Equal(t, verbs.StatusFlushed, wc.Status)
					ids = append(ids, wc.ID)
				}
				assert.NoError(t, qp.Err())
				return ids
			}
			full, _ := h.pair(verbs.QPConfig{SendDepth: 2, RecvDepth: 2})
			must(full.PostSend(verbs.SendWR{ID: 1, Op: verbs.OpSend, Flags: verbs.Unsignaled}, verbs.SendWR{ID: 2, Op: verbs.OpSend}))
			must(full.PostRecv(verbs.RecvWR{ID: 3}, verbs.RecvWR{ID: 4}))
			assert.ElementsMatch(t, []uint64{1, 2, 3, 4}, drained(full))

			for _, kind := range []verbs.QPType{verbs.RC, verbs.UC, verbs.UD} {
				qp := h.qp(verbs.QPConfig{Type: kind})
				must(qp.PostRecv(verbs.RecvWR{ID: 5}, verbs.RecvWR{ID: 6}))
				assert.Equal(t, []uint64{5, 6}, drained(qp))
			}
			assert.Empty(t, drained(h.qp(verbs.QPConfig{StayInReset: true})))

			srq := must(h.pd.CreateSRQ(verbs.SRQConfig{}))
			must(srq.PostRecv(verbs.RecvWR{ID: 7}))
			a, b := h.pair(verbs.QPConfig{SRQ: srq})
			for range 2 {
				assert.Empty(t, append(drained(a), drained(b)...))
				move(t, a, verbs.StateReset)
				move(t, b, verbs.StateReset)
				h.connect(a, b)
			}
			must(a.PostSend(verbs.SendWR{Op: verbs.OpSend, Flags: verbs.Unsignaled}))
			assert.EqualValues(t, 7, h.next().ID, "the SRQ keeps its receives, and the QPs work again")
		})
	}
}

// withEvents replaces the device's events. They are about its last QP.
func withEvents(events <-chan verbs.EventType) disguise {
	return func(table *driver.Table) {
		var cookie uint64 // a test creates its QP before it sends an event
		create := table.CreateQP
		table.CreateQP = func(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
			cookie = config.Cookie
			return create(pd, config)
		}
		table.NextEvent = func(ctx context.Context, _ driver.Handle) (driver.Event, error) {
			select {
			case event := <-events:
				return driver.Event{Type: event, Cookie: cookie}, nil
			case <-ctx.Done():
				return driver.Event{}, ctx.Err()
			}
		}
	}
}

// onPoll calls f before each poll of the driver.
func onPoll(f func()) disguise {
	return func(table *driver.Table) {
		create := table.CreateCQ
		table.CreateCQ = func(hca driver.Handle, config driver.CQConfig) (driver.CQ, error) {
			cq, err := create(hca, config)
			poll := cq.Poll
			cq.Poll = func(wcs []verbs.WC) (int, error) { f(); return poll(wcs) }
			return cq, err
		}
	}
}

func TestADrainThatWaitsForTheLastWQE(t *testing.T) {
	events, polls := make(chan verbs.EventType), make(chan struct{}, 1)
	h := newHost(t, likeHardware, withEvents(events), onPoll(func() {
		select {
		case polls <- struct{}{}:
		default:
		}
	}))
	srq := must(h.pd.CreateSRQ(verbs.SRQConfig{}))
	ctx, cancel := context.WithCancel(patience(t))
	defer cancel()
	for _, c := range []struct {
		end  func(*verbs.QP)
		want error
	}{
		{func(*verbs.QP) { events <- verbs.EventLastWQE; h.awaitEvent(verbs.EventLastWQE) }, nil},
		{func(qp *verbs.QP) { move(t, qp, verbs.StateReset) }, nil},
		{func(qp *verbs.QP) { assert.NoError(t, qp.Close()) }, verbs.ErrClosed},
		{func(*verbs.QP) { cancel() }, context.Canceled},
	} {
		qp := h.qp(verbs.QPConfig{SRQ: srq})
		move(t, qp, verbs.StateReset)
		require.NoError(t, qp.Connect(qp.Endpoint()))
		events <- verbs.EventLastWQE // of the connection before, so it must not count
		h.awaitEvent(verbs.EventLastWQE)
		done := make(chan error, 1)
		go func() { done <- qp.Drain(ctx) }()
		for range 5 {
			select {
			case <-polls:
			case err := <-done:
				t.Fatalf("Drain returned early: %v", err)
			}
		}
		c.end(qp)
		assert.ErrorIs(t, <-done, c.want)
	}
}

func TestALateEventIsNoFailureOfTheNextConnection(t *testing.T) {
	events := make(chan verbs.EventType)
	h := newHost(t, likeHardware, withEvents(events))
	qp := h.qp(verbs.QPConfig{})
	move(t, qp, verbs.StateReset)
	require.NoError(t, qp.Connect(qp.Endpoint()))
	events <- verbs.EventQPFatal
	h.awaitEvent(verbs.EventQPFatal)
	assert.NoError(t, qp.Err())

	move(t, qp, verbs.StateError)
	events <- verbs.EventQPFatal
	h.awaitEvent(verbs.EventQPFatal)
	assert.ErrorIs(t, qp.Err(), verbs.StatusFatal)
}

func TestUnreadEventsAreBounded(t *testing.T) {
	events := make(chan verbs.EventType, 1<<16)
	h := newHost(t, withEvents(events))
	qp := h.qp(verbs.QPConfig{})
	for range 1<<16 + 1 {
		events <- verbs.EventEstablished
	}
	events <- verbs.EventQPFatal
	for ctx := patience(t); qp.Err() == nil; runtime.Gosched() { // until all have arrived
		require.NoError(t, ctx.Err())
	}
	assert.ErrorIs(t, errOf(h.hca.NextEvent(patience(t))), verbs.ErrEventsLost)
	assert.Equal(t, "Established on "+qp.String(), must(h.hca.NextEvent(patience(t))).String())

	require.NoError(t, qp.Close())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var err error
	for err == nil || errors.Is(err, verbs.ErrEventsLost) { // the last may have pushed out one more
		var ev verbs.Event
		ev, err = h.hca.NextEvent(ctx)
		require.Nil(t, ev.QP, "the events of a closed QP are dropped")
	}
	assert.ErrorIs(t, err, context.Canceled)
}
