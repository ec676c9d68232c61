package verbs_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

// provider plays one that judges posts by the states to which the host's last QP
// has been moved.
type provider struct {
	moves                  []verbs.QPState
	refuseSend, refuseRecv func(moves []verbs.QPState) error
}

func (p *provider) disguise(table *driver.Table) {
	likeHardware(table)
	create, modify := table.CreateQP, table.ModifyQP
	table.CreateQP = func(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
		p.moves = nil
		qp, err := create(pd, config)
		qp.PostSend = judged(p, p.refuseSend, qp.PostSend)
		qp.PostRecv = judged(p, p.refuseRecv, qp.PostRecv)
		return qp, err
	}
	table.ModifyQP = func(qp driver.Handle, attr verbs.QPAttr, mask verbs.AttrMask) error {
		p.moves = slices.Compact(append(p.moves, attr.State))
		return modify(qp, attr, mask)
	}
}

func judged[W any](p *provider, refuse func([]verbs.QPState) error, post func([]W) (int, error)) func([]W) (int, error) {
	if refuse == nil {
		return post
	}
	return func(wrs []W) (int, error) {
		if err := refuse(p.moves); err != nil {
			return 0, err
		}
		return post(wrs)
	}
}

func inError(answer error) func([]verbs.QPState) error {
	return func(moves []verbs.QPState) error {
		if moves[len(moves)-1] == verbs.StateError {
			return answer
		}
		return nil
	}
}

func (h *host) flushedIDs() (ids []uint64) {
	for _, wc := range h.polled() {
		assert.Equal(h.t, verbs.StatusFlushed, wc.Status)
		ids = append(ids, wc.ID)
	}
	return ids
}

func TestDrainBeforeConnectWhereTheSendQueueIsFullUntilRTS(t *testing.T) {
	connectX := &provider{refuseSend: func(moves []verbs.QPState) error {
		if slices.Contains(moves, verbs.StateRTS) {
			return nil
		}
		return verbs.ErrQueueFull
	}}
	h := newHost(t, connectX.disguise, strict(t))
	qp := h.qp(verbs.QPConfig{})
	must(qp.PostRecv(verbs.RecvWR{ID: 1}))
	require.NoError(t, qp.Drain(patience(t)))
	assert.Equal(t, []uint64{1}, h.flushedIDs())
	assert.NotContains(t, connectX.moves, verbs.StateReset)
}

func TestDrainResetsAQPThatTakesNoMarker(t *testing.T) {
	for name, p := range map[string]*provider{
		"posts are refused":         {refuseSend: inError(verbs.ErrInvalid), refuseRecv: inError(verbs.ErrInvalid)},
		"only sends are":            {refuseSend: inError(errors.New("input/output error"))},
		"only receives are":         {refuseRecv: inError(verbs.ErrInvalid)},
		"the send queue stays full": {refuseSend: inError(verbs.ErrQueueFull)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHost(t, p.disguise, withoutQueryQP, strict(t))
			qp := h.qp(verbs.QPConfig{})
			require.NoError(t, qp.Connect(qp.Endpoint()))
			move(t, qp, verbs.StateSQD) // so that the send waits
			must(qp.PostSend(verbs.SendWR{ID: 1, Op: verbs.OpSend, Flags: verbs.Unsignaled}))
			must(qp.PostRecv(verbs.RecvWR{ID: 2}))
			p.moves = nil

			require.NoError(t, qp.Drain(patience(t)))
			assert.ElementsMatch(t, []uint64{1, 2}, h.flushedIDs())
			assert.Equal(t, []verbs.QPState{verbs.StateError, verbs.StateReset, verbs.StateInit, verbs.StateError}, p.moves)
			assert.Equal(t, verbs.StateError, must(qp.Query()).State)
			assert.NoError(t, qp.Err())

			move(t, qp, verbs.StateReset)
			require.NoError(t, qp.Connect(qp.Endpoint()))
			must(qp.PostSend(verbs.SendWR{ID: 3, Op: verbs.OpWrite}))
			assert.NoError(t, h.next().Err())
		})
	}
}

func TestADrainByResetKeepsTheCauseOfAFailure(t *testing.T) {
	mana := &provider{refuseSend: inError(verbs.ErrInvalid), refuseRecv: inError(verbs.ErrInvalid)}
	h := newHost(t, mana.disguise)
	qp := h.qp(verbs.QPConfig{})
	require.NoError(t, qp.Connect(qp.Endpoint(), verbs.WithRNRRetries(0)))
	must(qp.PostSend(verbs.SendWR{Op: verbs.OpSend}))
	assert.Equal(t, verbs.StatusRNRRetryExceeded, h.next().Status)
	require.NoError(t, qp.Drain(patience(t)))
	assert.ErrorIs(t, qp.Err(), verbs.StatusRNRRetryExceeded)
}

func TestDrainOfAUDQPThatCannotGetAnAH(t *testing.T) {
	h := newHost(t, likeHardware, func(table *driver.Table) {
		table.CreateAH = func(driver.Handle, verbs.AHAttr) (driver.Handle, error) { return nil, verbs.ErrInvalid }
	})
	qp := h.qp(verbs.QPConfig{Type: verbs.UD})
	must(qp.PostRecv(verbs.RecvWR{ID: 1}))
	require.NoError(t, qp.Drain(patience(t)))
	assert.Equal(t, []uint64{1}, h.flushedIDs())
}
