package verbs_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

// slowDevice shows a completion only once the test has released it. Like any
// provider, it loses the others when their QP is reset.
type slowDevice struct {
	released atomic.Int64
	wasReset atomic.Bool
}

func (s *slowDevice) disguise(table *driver.Table) {
	likeHardware(table)
	inner := *table
	table.CreateCQ = func(hca driver.Handle, config driver.CQConfig) (driver.CQ, error) {
		cq := must(inner.CreateCQ(hca, config))
		poll := cq.Poll
		cq.Poll = func(wcs []driver.WC) (int, error) {
			most := min(len(wcs), int(s.released.Load()))
			if most == 0 || s.wasReset.Load() {
				return 0, nil
			}
			n, err := poll(wcs[:most])
			s.released.Add(int64(-n))
			return n, err
		}
		return cq, nil
	}
	table.ModifyQP = func(qp driver.Handle, attr verbs.QPAttr, mask verbs.AttrMask) error {
		if attr.State == verbs.StateReset {
			s.wasReset.Store(true)
		}
		return inner.ModifyQP(qp, attr, mask)
	}
}

// drainBeside drains the QP while other runs, on a clock that a busy host cannot upset.
func drainBeside(t *testing.T, qp *verbs.QP, other func()) {
	synctest.Test(t, func(t *testing.T) {
		var running sync.WaitGroup
		running.Go(other)
		assert.NoError(t, qp.Drain(t.Context()))
		running.Wait()
	})
}

func TestDrainWaitsWhileAnotherGoroutinePollsTheFlush(t *testing.T) {
	const receives = 10
	slow := new(slowDevice)
	mana := &provider{refuseSend: inError(verbs.ErrInvalid), refuseRecv: inError(verbs.ErrInvalid)}
	h := newHost(t, slow.disguise, mana.disguise)
	qp := h.qp(verbs.QPConfig{})
	must(qp.PostRecv(make([]verbs.RecvWR, receives)...))
	polled := 0
	drainBeside(t, qp, func() {
		for range receives {
			time.Sleep(7*time.Millisecond + 1) // never the instant at which Drain looks
			slow.released.Add(1)
			polled += len(h.polled())
		}
	})
	assert.Equal(t, receives, polled)
}

func TestDrainWithoutAnAHWaitsForASlowFlush(t *testing.T) {
	slow := new(slowDevice)
	exhausted := false
	h := newHost(t, slow.disguise, func(table *driver.Table) {
		create := table.CreateAH
		table.CreateAH = func(pd driver.Handle, attr verbs.AHAttr) (driver.Handle, error) {
			if exhausted {
				return nil, verbs.ErrLimit
			}
			return create(pd, attr)
		}
	})
	qp := h.qp(verbs.QPConfig{Type: verbs.UD, SRQ: must(h.pd.CreateSRQ(verbs.SRQConfig{}))})
	ah := must(h.pd.CreateAH(qp.PathTo(qp.Endpoint())))
	exhausted = true
	move(t, qp, verbs.StateError)
	h.awaitEvent(verbs.EventLastWQE)
	must(qp.PostSend(verbs.SendWR{ID: 1, Op: verbs.OpSend, AH: ah}))
	drainBeside(t, qp, func() {
		time.Sleep(300 * time.Millisecond)
		slow.released.Add(1)
	})
	assert.Equal(t, []uint64{1}, h.flushedIDs())
}

func TestDrainWaitsForSendsThatFillAQPWhichNeverConnected(t *testing.T) {
	slow := new(slowDevice)
	full := false
	p := &provider{refuseSend: func([]verbs.QPState) error {
		if full && slow.released.Load() == 0 {
			return verbs.ErrQueueFull
		}
		return nil
	}}
	h := newHost(t, slow.disguise, p.disguise)
	qp := h.qp(verbs.QPConfig{SRQ: must(h.pd.CreateSRQ(verbs.SRQConfig{}))})
	move(t, qp, verbs.StateError)
	h.awaitEvent(verbs.EventLastWQE)
	must(qp.PostSend(verbs.SendWR{ID: 1, Op: verbs.OpSend}))
	full = true
	synctest.Test(t, func(t *testing.T) {
		flush := time.AfterFunc(300*time.Millisecond, func() { slow.released.Add(2) })
		defer flush.Stop()
		require.NoError(t, qp.Drain(t.Context()))
	})
	assert.Equal(t, []uint64{1}, h.flushedIDs())
}
