package lane

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// In a bubble the lease never runs out, so only the caller who parks can end it.
func TestParkEndsTheLeaseOfALaneThatAWokenGoroutineHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parks, other := newEnd(t).Lane, newEnd(t).Lane
		parks.neighbours.Add(other)
		for range streakPolls {
			other.Progress()
		}
		require.True(t, other.isPolled.Load())

		woken := other.Rings().Lock
		woken.Lock()
		parks.Park()
		woken.Unlock()
		assert.False(t, other.isPolled.Load())
	})
}
