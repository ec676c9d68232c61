package queue

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// testQP is a QP in a lane of its own, for which the test is the path.
type testQP struct {
	*QP
	t      *testing.T
	events []driver.EventType
}

func newTestQP(t *testing.T, kind driver.QPType, cq *CQPart, depth int) *testQP {
	transport, err := kind.Transport()
	require.NoError(t, err)
	q, group := &testQP{t: t}, &Group{Shared: new(Shared)}
	group.SetMTU(driver.MTU1024)
	q.QP, err = group.NewQP(QPConfig{
		Transport: transport, Service: map[driver.QPType]wire.Service{driver.RC: wire.RC, driver.UC: wire.UC}[kind],
		PD: new(PD), SendCQ: cq, RecvCQ: cq, Cap: driver.QPCap{SendDepth: depth},
		Raise: func(event driver.EventType) { q.events = append(q.events, event) },
	})
	require.NoError(t, err)
	q.Stop = func() {}
	q.start()
	return q
}

func (q *testQP) start() {
	attr := driver.QPAttr{Port: 1, MTU: driver.MTU1024, RemoteQPN: 99}
	for attr.State = driver.StateInit; attr.State <= driver.StateRTS; attr.State++ {
		mask, _, _ := q.transport.Transition(attr.State-1, attr.State)
		require.NoError(q.t, q.Modify(&attr, mask|driver.AttrState))
	}
}

func (q *testQP) post(id uint64, flags driver.SendFlags) error {
	_, err := q.PostSend([]driver.SendWR{{ID: id, Op: driver.OpSend, Flags: flags}})
	return err
}

// finish sends and acknowledges all that was posted.
func (q *testQP) finish() {
	for w := q.NextRequest(); w != nil; w = q.NextRequest() {
		q.SQ.Next++
		q.Acknowledge(w.End)
	}
}

// completeSends adds a completion for each ID.
func (q *testQP) completeSends(ids ...uint64) {
	for _, id := range ids {
		require.NoError(q.t, q.post(id, driver.FlagSignaled))
	}
	q.finish()
}

// fill posts unsignaled requests until the queue is full, and returns how many.
func (q *testQP) fill() int {
	n, err := q.PostSend(make([]driver.SendWR, 100))
	require.ErrorIs(q.t, err, driver.ErrQueueFull)
	return n
}

// pollIDs polls at most n completions.
func pollIDs(p *CQPart, n int) (ids []uint64) {
	wcs := make([]driver.WC, n)
	for _, wc := range wcs[:p.Poll(wcs)] {
		ids = append(ids, wc.ID)
	}
	return ids
}

func TestSendSlotIsFreeOnceItsCompletionOrALaterOneIsPolled(t *testing.T) {
	cq := new(CQ).NewPart(16)
	q := newTestQP(t, driver.RC, cq, 6)
	for id, flags := range []driver.SendFlags{driver.FlagSignaled, 0, 0, driver.FlagSignaled, 0, 0} {
		require.NoError(t, q.post(uint64(id), flags))
	}
	q.finish()
	require.Equal(t, q.SQ.Tail, q.SQ.Head, "all are complete")
	assert.Zero(t, q.fill())

	assert.Equal(t, []uint64{0}, pollIDs(cq, 1))
	assert.Equal(t, 1, q.fill())
	cq.Resize(32)
	assert.Equal(t, []uint64{3}, pollIDs(cq, 16))
	assert.Equal(t, 3, q.fill())

	q.finish()
	assert.Empty(t, pollIDs(cq, 16))
	assert.Zero(t, q.fill(), "unsignaled requests alone free nothing")
}

func TestFlushedRequestsHoldTheirSlotsUntilPolled(t *testing.T) {
	cq := new(CQ).NewPart(16)
	q := newTestQP(t, driver.RC, cq, 4)
	require.Equal(t, 4, q.fill())
	require.NoError(t, q.Modify(&driver.QPAttr{State: driver.StateError}, driver.AttrState))
	assert.Zero(t, q.fill())
	assert.Len(t, pollIDs(cq, 16), 4)
	assert.Equal(t, 4, q.fill())
}

func TestResetFreesAllSlotsAndKeepsTheCompletionsOfOthers(t *testing.T) {
	cq := new(CQ).NewPart(16)
	q, other := newTestQP(t, driver.RC, cq, 2), newTestQP(t, driver.RC, cq, 2)
	other.Num = 17
	q.completeSends(1)
	other.completeSends(2, 3)
	q.completeSends(4)
	q.Reset()
	q.start()
	assert.Equal(t, 2, q.fill())
	assert.Zero(t, other.fill())
	assert.Equal(t, []uint64{2, 3}, pollIDs(cq, 16))
	assert.Zero(t, q.fill())
	assert.Equal(t, 2, other.fill())
}

func TestDrainThatEndsInAnErrorIsNotReportedLater(t *testing.T) {
	q := newTestQP(t, driver.UC, new(CQ).NewPart(16), 4)
	require.NoError(t, q.post(1, 0))
	require.NotNil(t, q.NextRequest())
	require.NoError(t, q.Modify(&driver.QPAttr{State: driver.StateSQD, NotifyDrain: true}, driver.AttrState|driver.AttrNotifyDrain))
	q.FailRequest(driver.StatusLocalProtection, 0, "")
	require.NoError(t, q.Modify(&driver.QPAttr{State: driver.StateRTS}, driver.AttrState))
	q.completeSends(2)
	assert.Empty(t, q.events)
}
