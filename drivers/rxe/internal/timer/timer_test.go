package timer

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTimersFireOnceAndInOrderOfTheirLatestStart(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var now time.Duration
	s := &Set{Clock: func() time.Duration { return now }}
	timers := make([]Timer, 50)
	due := map[int]time.Duration{} // the model
	var fired []time.Duration
	for i := range timers {
		timers[i].Fire = func() {
			require.Contains(t, due, i)
			require.LessOrEqual(t, due[i], now)
			require.False(t, timers[i].Running())
			fired = append(fired, due[i])
			delete(due, i)
		}
	}
	total := 0
	for range 5000 {
		switch i := random.IntN(len(timers)); random.IntN(4) {
		case 0:
			s.Stop(&timers[i])
			delete(due, i)
		case 1:
			now += time.Duration(random.IntN(20))
			fired = nil
			some := s.Expire(now)
			require.Equal(t, len(fired) > 0, some)
			require.True(t, slices.IsSorted(fired))
			require.Greater(t, s.Deadline(), now)
			total += len(fired)
		default:
			period := time.Duration(random.IntN(200))
			s.Start(&timers[i], period)
			due[i] = now + period
		}
		next := Never
		for i := range timers {
			deadline, running := due[i]
			require.Equal(t, running, timers[i].Running())
			if running {
				next = min(next, deadline)
			}
		}
		require.Equal(t, next, s.Deadline())
	}
	assert.Greater(t, total, 500)
}

func TestFireMayStartAndStopTimers(t *testing.T) {
	var now time.Duration
	s := &Set{Clock: func() time.Duration { return now }}
	other := &Timer{Fire: func() { t.Error("a timer fired after it was stopped") }}
	periodic := new(Timer)
	periodic.Fire = func() {
		s.Stop(other)
		s.Start(periodic, 10)
	}
	s.Start(periodic, 1)
	s.Start(other, 2)
	now = 5
	assert.True(t, s.Expire(now))
	assert.EqualValues(t, 15, s.Deadline())
}

func TestEmptySetHasNothingToFireAtItsOwnDeadline(t *testing.T) {
	var s Set
	assert.False(t, s.Expire(s.Deadline()))
}
