package verbs_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

// withoutQueryQP is like MANA.
func withoutQueryQP(table *driver.Table) {
	likeHardware(table)
	table.QueryQP = func(driver.Handle) (verbs.QPAttr, error) { return verbs.QPAttr{}, errors.ErrUnsupported }
}

func TestWithoutQueryQPAQPReportsWhatWasSet(t *testing.T) {
	var ask func(driver.Handle) (verbs.QPAttr, error)
	h := newHost(t, func(table *driver.Table) { ask = table.QueryQP }, withoutQueryQP, strict(t))
	agrees := func(qp *verbs.QP) {
		t.Helper()
		require.NoError(t, h.hca.Borrow(func(handles []driver.Handle) error {
			assert.Equal(t, must(ask(handles[0])), must(qp.Query()))
			return nil
		}, qp))
		assert.NoError(t, qp.Err())
	}
	for _, kind := range []verbs.QPType{verbs.RC, verbs.UC} {
		qp := h.qp(verbs.QPConfig{Type: kind})
		for range 2 {
			require.NoError(t, qp.Connect(qp.Endpoint(), verbs.WithRetries(3)))
			agrees(qp)
			refused(t, qp.Connect(qp.Endpoint()), verbs.ErrInvalid, "state RTS")
			require.NoError(t, qp.Modify(verbs.QPAttr{Access: verbs.RemoteRead}, verbs.AttrAccess))
			require.NoError(t, qp.Drain(patience(t)))
			agrees(qp)
			move(t, qp, verbs.StateReset)
			assert.Equal(t, verbs.QPAttr{Cap: qp.Cap()}, must(qp.Query()))
		}
	}
}

func TestWithoutQueryQPAFailedCompletionTellsTheState(t *testing.T) {
	h := newHost(t, withoutQueryQP)
	for kind, want := range map[verbs.QPType]verbs.QPState{verbs.RC: verbs.StateError, verbs.UC: verbs.StateSQE} {
		qp, _ := h.pair(verbs.QPConfig{Type: kind})
		sgl := h.sgl(8)
		sgl[0].LKey++
		must(qp.PostSend(verbs.SendWR{Op: verbs.OpSend, SGL: sgl}))
		assert.Equal(t, verbs.StatusLocalProtection, h.next().Status)
		assert.Equal(t, want, must(qp.Query()).State)
		assert.ErrorIs(t, qp.Err(), verbs.StatusLocalProtection)
		if want == verbs.StateSQE {
			move(t, qp, verbs.StateRTS)
			assert.Equal(t, verbs.StateRTS, must(qp.Query()).State)
		}
	}
}

func TestWithoutQueryQPAnEventTellsTheState(t *testing.T) {
	events := make(chan verbs.EventType)
	h := newHost(t, withoutQueryQP, withEvents(events))
	qp := h.qp(verbs.QPConfig{})
	move(t, qp, verbs.StateReset)
	events <- verbs.EventQPFatal
	h.awaitEvent(verbs.EventQPFatal)
	require.NoError(t, qp.Connect(qp.Endpoint()), "that was about the connection before")
	assert.NoError(t, qp.Err())

	events <- verbs.EventQPFatal
	h.awaitEvent(verbs.EventQPFatal)
	assert.ErrorIs(t, qp.Err(), verbs.StatusFatal)
	assert.Equal(t, verbs.StateError, must(qp.Query()).State)
}

func TestWithoutQueryQPARemovalIsStillTold(t *testing.T) {
	var removed atomic.Bool
	h := newHost(t, withoutQueryQP, func(table *driver.Table) {
		query := table.QueryDevice
		table.QueryDevice = func(hca driver.Handle) (verbs.DeviceAttr, error) {
			if removed.Load() {
				return verbs.DeviceAttr{}, verbs.ErrRemoved
			}
			return query(hca)
		}
	})
	qp := h.qp(verbs.QPConfig{})
	removed.Store(true)
	assert.ErrorIs(t, qp.Err(), verbs.ErrRemoved)
	assert.ErrorIs(t, errOf(qp.Query()), verbs.ErrRemoved)
}
