package rsocket

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startServer runs echoServer in another process.
func startServer(t *testing.T) (address string, process *os.Process) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), asServer+"=1")
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	lines := bufio.NewScanner(stdout)
	require.True(t, lines.Scan())
	return lines.Text(), cmd.Process
}

func TestCallsObeyTheirDeadlinesWhileThePeerIsStopped(t *testing.T) {
	const soon = 20 * time.Millisecond
	address, server := startServer(t)
	c, err := Dial(t.Context(), address)
	require.NoError(t, err)
	defer c.Close()
	require.NoError(t, server.Signal(syscall.SIGSTOP))
	var status syscall.WaitStatus
	_, err = syscall.Wait4(server.Pid, &status, syscall.WUNTRACED, nil)
	require.NoError(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), soon)
	defer cancel()
	_, err = Dial(ctx, address)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	require.NoError(t, c.SetDeadline(time.Now().Add(soon)))
	want := randomBytes(1 << 20)
	n, err := c.Write(want)
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.NoError(t, c.SetDeadline(time.Now().Add(soon)))
	assert.ErrorIs(t, readByte(c)(), os.ErrDeadlineExceeded)
	assert.NoError(t, c.CloseWrite())
	visit(t, Config{}, echoing(t)) // the device serves others meanwhile

	require.NoError(t, server.Signal(syscall.SIGCONT))
	require.NoError(t, c.SetDeadline(time.Time{}))
	got, err := io.ReadAll(c)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(want[:n], got))
}

func TestAReaderGetsTheDataOfAKilledPeerAndThenAReset(t *testing.T) {
	address, server := startServer(t)
	c, err := Dial(t.Context(), address)
	require.NoError(t, err)
	require.NoError(t, write(c, []byte("echo"))())
	c.until(t, "the echo has arrived", func() bool { return c.stream.in.arrived == 4 })
	require.NoError(t, server.Kill())
	got, err := io.ReadAll(c)
	assert.Equal(t, "echo", string(got))
	assert.ErrorIs(t, err, syscall.ECONNRESET)
	assert.False(t, os.IsTimeout(err))
	assert.NoError(t, c.Close())
}
