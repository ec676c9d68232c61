package spin

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// idleRounds returns how many rounds without work a pacer allows.
func idleRounds(t *testing.T, p *Pacer) (rounds int) {
	for p.Next(false) {
		rounds++
		require.LessOrEqual(t, rounds, maxIdleRounds, "the linger does not end")
	}
	return rounds
}

func setProcs(t *testing.T, n int) {
	before := runtime.GOMAXPROCS(n)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

func TestLingerEndsWhenTheClockStandsStill(t *testing.T) {
	setProcs(t, 2)
	synctest.Test(t, func(t *testing.T) {
		var p Pacer
		p.Start()
		assert.Equal(t, maxIdleRounds, idleRounds(t, &p))
		require.True(t, p.Next(true))
		assert.Equal(t, maxIdleRounds, idleRounds(t, &p), "after more work")
		p.Start()
		assert.Equal(t, maxIdleRounds, idleRounds(t, &p), "in the next turn")
	})
}

func TestLingerFollowsTheWork(t *testing.T) {
	const step = 10 * time.Microsecond
	for _, c := range []struct {
		procs        int
		work, linger time.Duration
	}{
		{procs: 1, work: 0, linger: step}, // which is one round
		{procs: 2, work: 0, linger: minLinger},
		{procs: 2, work: 10 * step, linger: lingerFactor * 10 * step},
		{procs: 2, work: maxLinger, linger: maxLinger},
	} {
		setProcs(t, c.procs)
		synctest.Test(t, func(t *testing.T) {
			var p Pacer
			p.Start()
			for range c.work / step {
				time.Sleep(step)
				require.True(t, p.Next(true))
			}
			start := time.Now()
			for goOn := true; goOn; goOn = p.Next(false) {
				time.Sleep(step)
			}
			assert.Equal(t, c.linger, time.Since(start), "%+v", c)
		})
	}
}
