package rsocket

import (
	"bytes"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/verbs"
)

// eventually waits for a state that no event announces.
func eventually(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for start := time.Now(); !reached(); time.Sleep(time.Millisecond) {
		require.Less(t, time.Since(start), 3*time.Minute, "never: %s", what)
	}
}

// until is eventually for the state of a connection.
func (c *Conn) until(t *testing.T, what string, reached func() bool) {
	t.Helper()
	eventually(t, what, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return reached()
	})
}

func impair(t *testing.T, hca *verbs.Context, network faults.Network) {
	ref, err := iface.Query(hca, faults.Def, iface.V(1, 0))
	require.NoError(t, err)
	defer ref.Release()
	ref.Table.Impair(network)
}

// later runs call in the background, and returns a function that waits for it.
func later(call func() error) func() error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return func() error { return <-result }
}

func readByte(c *Conn) func() error {
	return func() error {
		_, err := c.Read(make([]byte, 1))
		return err
	}
}

func write(c *Conn, p []byte) func() error {
	return func() error {
		_, err := c.Write(p)
		return err
	}
}

func TestCreditsReturnWhileNoCallWaits(t *testing.T) {
	a, b := pipe(t, on(t, "rxe:"), on(t, "rxe:"))
	want := randomBytes(10 * maxCredits)
	for i := range want {
		require.NoError(t, write(a, want[i:i+1])())
	}
	require.NoError(t, a.Close())
	got, err := io.ReadAll(b)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestAFailureIsNoticedWhileNoCallWaits(t *testing.T) {
	a, b := pipe(t, Config{}, Config{})
	a.reset()
	b.until(t, "broken", func() bool { return b.broken != nil })
	assert.ErrorIs(t, write(b, []byte{1})(), syscall.ECONNRESET)
	b.until(t, "out of the sweeps", func() bool { return !b.swept })
}

func TestDataThatArrivedIsNotReportedLost(t *testing.T) {
	a, b := pipe(t, on(t, "rxe:"), on(t, "rxe:"))
	read := later(readByte(a)) // a sleeping Read is no reason to leave the tail unconfirmed
	for range 3 {
		require.NoError(t, write(a, []byte("unsignaled"))())
	}
	a.until(t, "confirmed, and out of the sweeps", func() bool { return a.stream.inFlight.data == 0 && !a.swept })
	b.reset()
	assert.ErrorIs(t, read(), syscall.ECONNRESET)
	assert.NoError(t, a.Close())
}

func TestAWriteTakesThePlaceOfTheReadThatSleptOnTheCQ(t *testing.T) {
	a, b := pipe(t, Config{}, Config{BufferSize: minBufferSize})
	read := later(readByte(a))
	a.until(t, "the Read sleeps", func() bool { return a.sleeping })
	want := randomBytes(3 * minBufferSize)
	written := later(write(a, want))
	a.until(t, "the Write waits", func() bool { return a.waiting == 2 })
	require.NoError(t, a.SetReadDeadline(time.Now()))
	require.ErrorIs(t, read(), os.ErrDeadlineExceeded)
	a.until(t, "the Write sleeps", func() bool { return a.sleeping && a.waiting == 1 })

	got := make([]byte, len(want))
	_, err := io.ReadFull(b, got)
	require.NoError(t, err)
	require.NoError(t, written())
	assert.True(t, bytes.Equal(want, got))
}

func TestClosingWakesSleepingCalls(t *testing.T) {
	a, _ := pipe(t, Config{}, Config{BufferSize: minBufferSize})
	written := later(write(a, make([]byte, 2*minBufferSize)))
	a.until(t, "the Write sleeps", func() bool { return a.sleeping && len(a.stream.grants) == 0 })
	queued := later(write(a, []byte{1}))
	reads := []func() error{later(readByte(a)), later(readByte(a))}
	a.until(t, "the Reads wait", func() bool { return a.waiting == 3 })

	require.NoError(t, a.CloseWrite())
	assert.ErrorIs(t, written(), syscall.EPIPE)
	assert.ErrorIs(t, queued(), syscall.EPIPE)
	require.NoError(t, a.Close())
	for _, read := range reads {
		assert.ErrorIs(t, read(), net.ErrClosed)
	}
}

func TestConcurrentWritesStayWhole(t *testing.T) {
	const writers, each, size = 4, 50, 3 * minBufferSize
	a, b := pipe(t, on(t, "rxe:"), Config{BufferSize: minBufferSize})
	var wg sync.WaitGroup
	defer wg.Wait()
	for i := range writers {
		wg.Go(func() {
			for range each {
				assert.NoError(t, write(a, bytes.Repeat([]byte{byte(i)}, size))())
			}
		})
	}
	got := make([]byte, size)
	for range writers * each {
		_, err := io.ReadFull(b, got)
		require.NoError(t, err)
		require.Equal(t, size, bytes.Count(got, got[:1]))
	}
}

func TestAConnectionHasOneGoroutine(t *testing.T) {
	const pairs, slack = 50, 10
	client, server := on(t, "rxe:"), on(t, "rxe:")
	pipe(t, client, server)
	before := runtime.NumGoroutine()
	for range pairs {
		pipe(t, client, server)
	}
	eventually(t, "one goroutine each", func() bool { return runtime.NumGoroutine() <= before+2*pairs+slack })
}
