package share

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAMemberThatIsSlowToLeaveIsNotTakenForAnotherProgram(t *testing.T) {
	leaving := join(t, newAddress())
	silence(leaving)
	hideSockets(leaving)
	leaving.serving.Add(1) // as a call does that takes long
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		leaving.Close()
	}()
	assert.ErrorIs(t, joinBriefly(t, leaving.config.Addr), ErrStopped, "it is worth waiting for")
	leaving.serving.Done()
	next := join(t, leaving.config.Addr)
	next.requireReached(t, 0, next.Home())
	<-closed
}

func TestTheHolderOfTheMostSocketsIsFound(t *testing.T) {
	t.Run("in the lowest slot", func(t *testing.T) {
		first := join(t, newAddress())
		for range 4 {
			join(t, first.config.Addr)
		}
		last := join(t, first.config.Addr)
		call := first.call(last.Home())
		defer call.close()
		require.True(t, first.fetch(call, time.Minute))
		require.NoError(t, first.extend(last.Home()+3))
		next := join(t, first.config.Addr)
		next.requireReached(t, 0, next.Home())
	})
	t.Run("far above the free slots", func(t *testing.T) {
		low := join(t, newAddress())
		between := join(t, low.config.Addr)
		for range 2 * nearSlots {
			_, err := between.Claim(t.Context())
			require.NoError(t, err)
		}
		high := join(t, low.config.Addr)
		low.Close()
		between.Close()
		next := join(t, low.config.Addr)
		next.requireReached(t, 0, next.Home())
		high.requireReached(t, high.Home())
	})
}

func TestAJoinGoesOnOnceTheLockIsFree(t *testing.T) {
	first := join(t, newAddress())
	unlock, err := first.lock(t.Context())
	require.NoError(t, err)
	time.AfterFunc(5*time.Millisecond, unlock)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	slot, err := first.Claim(ctx)
	require.NoError(t, err)
	first.requireReached(t, slot)
}

func TestBroadcastsAreRationed(t *testing.T) {
	a := join(t, newAddress())
	b := join(t, a.config.Addr)
	a.period = broadcastPeriod{began: time.Now().Add(time.Hour), others: []int{b.Home()}, calls: periodCalls - 1}
	require.True(t, a.Broadcast([]byte("the last of its period")))
	assert.Equal(t, "the last of its period", b.next(t))
	require.True(t, a.Broadcast([]byte("one too many")), "there are others, though they are not told")
	a.period.began = time.Time{}
	require.True(t, a.Broadcast([]byte("in the next period")))
	assert.Equal(t, "in the next period", b.next(t))
	b.Close()
	assert.Empty(t, b.messages)
}
