package rsocket

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/faults"
)

func TestCloseWithNothingToFlushLeavesASilentPeerAnEOF(t *testing.T) {
	a, b := pipe(t, on(t, "rxe:path=udp"), on(t, "rxe:path=udp"))
	require.NoError(t, write(a, []byte("all of it"))())
	a.until(t, "confirmed", func() bool { return a.stream.inFlight.data == 0 })
	impair(t, b.conn.Context(), faults.Network{Loss: 1})
	require.NoError(t, a.Close())
	require.NoError(t, a.conn.Err(), "Close has returned before the connection has ended")

	impair(t, b.conn.Context(), faults.Network{})
	got, err := io.ReadAll(b)
	require.NoError(t, err)
	assert.Equal(t, "all of it", string(got))
	<-a.conn.Done()
}

func TestCloseWaitsForDataThatASilentPeerLacks(t *testing.T) {
	a, b := pipe(t, on(t, "rxe:path=udp"), on(t, "rxe:path=udp"))
	impair(t, b.conn.Context(), faults.Network{Loss: 1})
	want := randomBytes(10_000)
	require.NoError(t, write(a, want)())
	closed := later(func() error {
		err := a.Close()
		a.mu.Lock()
		defer a.mu.Unlock()
		assert.Zero(t, a.stream.inFlight.data)
		return err
	})
	a.until(t, "Close sleeps", func() bool { return a.sleeping })

	impair(t, b.conn.Context(), faults.Network{})
	require.NoError(t, closed())
	got, err := io.ReadAll(b)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(want, got))
}
