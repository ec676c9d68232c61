package liveness

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestASilentPeerCostsOneGracePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Grace
		allowed := func(confirms bool) (within time.Duration) {
			assert.Equal(t, confirms, g.Wait(func(d time.Duration) bool {
				within = d
				return confirms
			}))
			return within
		}
		assert.Equal(t, gracePeriod, allowed(true))
		assert.Equal(t, gracePeriod, allowed(false))
		for range 4 {
			assert.Zero(t, allowed(false))
			time.Sleep(gracePause / 4)
		}
		assert.Equal(t, gracePeriod, allowed(true), "calls that did not wait do not prolong the pause")
	})
}
