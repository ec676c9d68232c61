package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// asCommand makes a child that runs the test binary act as the command.
const asCommand = "VERBENA_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	// The tests must not depend on the machine's hardware.
	if err := errors.Join(os.Setenv(asCommand, "1"), os.Setenv("VERBENA_DEVICE", "rxe:")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// outcome is what a run of the command left behind.
type outcome struct {
	status         int
	stdout, stderr string
}

// runVerbena runs a command line in this process.
func runVerbena(t *testing.T, args ...string) outcome {
	t.Helper()
	return startVerbena(t, args...).wait()
}

// decodeJSON requires that the standard output is one JSON value and nothing else.
func decodeJSON[T any](t *testing.T, o outcome) T {
	t.Helper()
	var v T
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &v), "%+v", o)
	return v
}

// background is a command line that runs beside the test.
type background struct {
	stdout, stderr lockedBuffer
	interrupt      context.CancelFunc
	done           chan struct{}
	status         int
}

// startVerbena starts a command line, and interrupts it when the test ends.
func startVerbena(t *testing.T, args ...string) *background {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	b := &background{interrupt: cancel, done: make(chan struct{})}
	go func() {
		defer close(b.done)
		b.status = run(ctx, args, strings.NewReader(""), &b.stdout, &b.stderr)
	}()
	t.Cleanup(func() { cancel(); <-b.done })
	return b
}

func (b *background) wait() outcome {
	<-b.done
	return outcome{b.status, b.stdout.String(), b.stderr.String()}
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (l *lockedBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(p)
}

func (l *lockedBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.String()
}
