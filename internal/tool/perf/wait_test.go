package perf

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBackoffYieldsAtOnceOnlyWhileSpinningIsUseless(t *testing.T) {
	var b backoff
	wait := func(polls int) {
		for range polls {
			require.NoError(t, b.idle(t.Context()))
		}
		b.done()
	}
	wait(spinPolls + 1)
	wait(3)
	wait(spinPolls + 1)
	assert.Zero(t, b.eager, "one slow answer at a time")
	wait(spinPolls + 1)
	for range eagerWaits {
		require.NotZero(t, b.eager)
		wait(1)
	}
	assert.Zero(t, b.eager)
	wait(spinPolls + 1)
	assert.NotZero(t, b.eager, "spinning is still useless")
}

func TestBackoffGivesUp(t *testing.T) {
	b := backoff{timeout: time.Nanosecond}
	var err error
	for err == nil {
		err = b.idle(t.Context())
	}
	require.ErrorIs(t, err, errStalled)
}
