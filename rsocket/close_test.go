package rsocket

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/verbs"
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

// Once Close has returned, a program may close its Context, and with it the buffers.
func TestAContextMayCloseWhileTheEOFIsOnItsWay(t *testing.T) {
	a, b := pipe(t, on(t, "rxe:path=udp"), on(t, "rxe:path=udp"))
	impair(t, b.conn.Context(), faults.Network{Loss: 1})
	require.NoError(t, a.Close())
	require.NoError(t, a.conn.Context().Close())
	a.until(t, "the wait in the background has ended", func() bool { return a.broken != nil })
	<-a.conn.Done()
}

// acknowledge waits until the peer has acknowledged all that c has sent, and keeps
// that from c. The caller holds c.mu, and the peer has sent nothing.
func acknowledge(t *testing.T, c *Conn) {
	const id = 7
	_, err := c.stream.qp.PostSend(verbs.SendWR{ID: id, Op: verbs.OpWrite})
	require.NoError(t, err)
	for wcs := make([]verbs.WC, 1); wcs[0].ID != id; {
		_, err = c.stream.cq.Wait(t.Context(), wcs)
		require.NoError(t, err)
	}
}

// writeUnsignaled leaves data in the tail. The caller holds c.mu.
func writeUnsignaled(t *testing.T, c *Conn) {
	c.setSwept(false)
	c.stream.quiet = false
	_, err := c.stream.put([]byte{1})
	require.NoError(t, err)
	require.NotZero(t, c.stream.tail.data)
}

func TestCloseNeedsNoAnswerForDataThatWasAcknowledged(t *testing.T) {
	a, b := pipe(t, on(t, "rxe:path=udp"), on(t, "rxe:path=udp"))
	a.mu.Lock()
	writeUnsignaled(t, a)
	acknowledge(t, a)
	a.mu.Unlock()
	impair(t, b.conn.Context(), faults.Network{Loss: 1})
	require.NoError(t, a.Close())
	require.NoError(t, a.conn.Err(), "Close has returned before the connection has ended")

	impair(t, b.conn.Context(), faults.Network{})
	got, err := io.ReadAll(b)
	require.NoError(t, err)
	assert.Len(t, got, 1)
	<-a.conn.Done()
}

func TestCloseAfterAResetTellsWhetherDataWasLost(t *testing.T) {
	for _, lost := range []bool{false, true} {
		a, b := pipe(t, on(t, "rxe:path=udp"), on(t, "rxe:path=udp"))
		if lost {
			impair(t, b.conn.Context(), faults.Network{Loss: 1})
		}
		a.mu.Lock()
		writeUnsignaled(t, a)
		if !lost {
			acknowledge(t, a)
		}
		b.reset()
		<-a.conn.Done()
		a.mu.Unlock()
		assert.Equal(t, lost, a.Close() != nil)
	}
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
