//go:build ibverbs && linux && cgo

package ibverbs

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs/driver"
)

func TestACQWithoutInterruptsNotifiesOnceAndKeepsTheOrder(t *testing.T) {
	ring := make(chan uint64, 8)
	q := newPolledCQ(func(wcs []driver.WC) (n int, _ error) {
		for ; n < len(wcs) && len(ring) > 0; n++ {
			wcs[n] = driver.WC{ID: <-ring}
		}
		return n, nil
	})
	polled := func(room int) (ids []uint64) {
		wcs := make([]driver.WC, room)
		n, err := q.poll(wcs)
		require.NoError(t, err)
		for _, wc := range wcs[:n] {
			ids = append(ids, wc.ID)
		}
		return ids
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()

	require.NoError(t, q.arm(false))
	assert.ErrorIs(t, q.wait(ended), context.Canceled, "nothing has completed")
	woken := make(chan error)
	go func() { woken <- q.wait(t.Context()) }()
	ring <- 1
	require.NoError(t, <-woken)
	ring <- 2
	ring <- 3
	assert.ErrorIs(t, q.wait(ended), context.Canceled, "it was armed for one")
	assert.Equal(t, []uint64{1}, polled(1))
	assert.Equal(t, []uint64{2, 3}, polled(4))

	require.NoError(t, q.arm(false))
	ring <- 4
	assert.Equal(t, []uint64{4}, polled(4))
	assert.NoError(t, q.wait(ended), "a notification is kept, though its completion has been polled")
	assert.ErrorIs(t, q.arm(true), errors.ErrUnsupported)
}
