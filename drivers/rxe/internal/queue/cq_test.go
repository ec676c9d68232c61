package queue

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs/driver"
)

// splitCQ is a CQ with a QP in each of two lanes.
type splitCQ struct {
	CQ
	parts            [2]*CQPart
	qps              [2]*testQP
	notified, raised atomic.Int32
}

// newSplitCQ splits a CQ whose first part already holds some completions.
func newSplitCQ(t *testing.T, depth int, held ...uint64) *splitCQ {
	cq := new(splitCQ)
	cq.Notify = func() { cq.notified.Add(1) }
	cq.Raise = func(event driver.EventType) {
		assert.Equal(t, driver.EventCQError, event)
		cq.raised.Add(1)
	}
	for i := range cq.parts {
		cq.parts[i] = cq.NewPart(depth)
		cq.qps[i] = newTestQP(t, driver.RC, cq.parts[i], 64)
	}
	cq.qps[0].completeSends(held...)
	cq.parts[0].Split()
	cq.parts[0].Split() // as when a third lane comes
	cq.parts[1].Split()
	return cq
}

func TestPartsShareTheDepthOfTheirCQ(t *testing.T) {
	cq := newSplitCQ(t, 5, 1, 2, 3)
	cq.qps[1].completeSends(4, 5)
	assert.Equal(t, []uint64{1}, pollIDs(cq.parts[0], 1))
	cq.qps[1].completeSends(6)
	require.False(t, cq.Overrun())

	cq.qps[1].completeSends(7)
	assert.True(t, cq.Overrun())
	assert.Equal(t, []uint64{2, 3}, pollIDs(cq.parts[0], 8))
	assert.Equal(t, []uint64{4, 5, 6}, pollIDs(cq.parts[1], 8))
}

func TestOverrunIsRaisedOnceAndFailsEachQPThatLosesACompletion(t *testing.T) {
	cq := newSplitCQ(t, 1, 1)
	for _, q := range []*testQP{cq.qps[1], cq.qps[0]} {
		require.False(t, q.Group.HasOverrun())
		q.completeSends(2, 3)
		assert.Equal(t, driver.StateRTS, q.State, "it does not fail in the middle of its work")
		require.True(t, q.Group.HasOverrun())
		q.Group.FailOverrun()
		assert.False(t, q.Group.HasOverrun())
		assert.Equal(t, driver.StateError, q.State)
		assert.Equal(t, driver.StatusFatal, q.Failure().Status)
		assert.Equal(t, []driver.EventType{driver.EventQPFatal}, q.events)
		pollIDs(cq.parts[0], 8) // room does not end an overrun
	}
	assert.EqualValues(t, 1, cq.raised.Load())
}

func TestCQOfOnePartHoldsExactlyItsDepth(t *testing.T) {
	cq := &CQ{Raise: func(driver.EventType) {}}
	part := cq.NewPart(3)
	q := newTestQP(t, driver.RC, part, 8)
	q.completeSends(1, 2, 3)
	require.False(t, cq.Overrun())
	q.completeSends(4)
	assert.True(t, cq.Overrun())
	assert.Equal(t, []uint64{1, 2, 3}, pollIDs(part, 8))

	q.Reset()
	q.Group.FailOverrun()
	assert.Equal(t, driver.StateReset, q.State, "a QP that was reset in time does not fail")
}

func TestResizeKeepsTheCompletionsInOrder(t *testing.T) {
	for _, depth := range []int{4, 5, 32} {
		cq := newSplitCQ(t, 8, 1, 2, 3, 4, 5, 6, 7)
		pollIDs(cq.parts[0], 6)
		cq.qps[0].completeSends(8, 9) // around the end of the ring
		cq.qps[1].completeSends(10)
		for _, part := range cq.parts {
			part.Resize(depth)
		}
		cq.qps[1].completeSends(make([]uint64, depth-4)...)
		require.False(t, cq.Overrun())
		cq.qps[0].completeSends(11)
		assert.True(t, cq.Overrun())
		assert.Equal(t, []uint64{7, 8, 9}, pollIDs(cq.parts[0], 8))
		assert.Equal(t, []uint64{10}, pollIDs(cq.parts[1], 1))
	}
}

func TestResetGivesTheRoomOfItsCompletionsToOtherParts(t *testing.T) {
	cq := newSplitCQ(t, 3, 1, 2, 3)
	cq.qps[0].Reset()
	cq.qps[1].completeSends(4, 5, 6)
	assert.False(t, cq.Overrun())
	assert.Zero(t, cq.parts[0].Len())
}

func TestOneArmingGivesOneNotificationFromAnyPart(t *testing.T) {
	cq := newSplitCQ(t, 8)
	cq.Arm(true)
	cq.qps[0].completeSends(1)
	assert.Zero(t, cq.notified.Load(), "it was not solicited")
	cq.Arm(false)
	cq.Arm(true)
	cq.qps[1].completeSends(2)
	cq.qps[0].completeSends(3)
	assert.EqualValues(t, 1, cq.notified.Load())
	assert.True(t, cq.qps[1].Group.Notified)
	assert.False(t, cq.Armed())
}

func TestArmingAnswersOnlyWithHeldCompletionsThatAreNews(t *testing.T) {
	cq := newSplitCQ(t, 8)
	notifies := func(solicitedOnly bool) bool {
		before := cq.notified.Load()
		cq.Arm(solicitedOnly)
		for _, part := range cq.parts {
			part.NotifyOfHeld()
		}
		return cq.notified.Load() == before+1
	}
	cq.qps[0].completeSends(1)
	cq.qps[1].completeSends(2)
	assert.False(t, notifies(true), "none was solicited")
	assert.True(t, notifies(false), "one notification tells of both parts")
	assert.False(t, notifies(false), "they have been told of")

	cq.qps[0].completeSends(3)
	assert.False(t, cq.Armed())
	assert.False(t, notifies(true))
	assert.False(t, notifies(false), "it gave the last notification itself")

	cq.qps[1].completeSends(4, 5)
	pollIDs(cq.parts[1], 8)
	assert.False(t, notifies(true), "they have been polled")
	cq.qps[1].completeSends(6)
	cq.qps[1].Reset()
	assert.False(t, notifies(false), "it has been removed")
}

func TestLanesThatKeepWithinTheDepthNeverOverrun(t *testing.T) {
	cq := newSplitCQ(t, 4)
	cq.Arm(false)
	var lanes sync.WaitGroup
	for i, q := range cq.qps {
		lanes.Go(func() {
			for id := range uint64(2000) {
				assert.NoError(t, q.post(id, driver.FlagSignaled))
				assert.NoError(t, q.post(id+1, driver.FlagSignaled))
				q.finish()
				if !assert.Equal(t, []uint64{id, id + 1}, pollIDs(cq.parts[i], 4)) {
					return
				}
			}
		})
	}
	lanes.Wait()
	assert.False(t, cq.Overrun())
	assert.Zero(t, cq.held.Load())
	assert.EqualValues(t, 1, cq.notified.Load())
}
