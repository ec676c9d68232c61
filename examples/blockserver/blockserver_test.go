package main

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/verbs"
)

func TestMain(m *testing.M) {
	if err := os.Unsetenv("VERBENA_DEVICE"); err != nil {
		panic(err)
	}
	log.SetOutput(io.Discard)
	leakcheck.Main(m)
}

func start(t *testing.T, address string) *server {
	s, err := startServer(t.Context(), address, 4)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.close()) })
	return s
}

func connect(t *testing.T, s *server) *client {
	c, err := newClient(t.Context(), s.addr())
	require.NoError(t, err)
	t.Cleanup(c.close)
	return c
}

func TestManyClientsShareFewBuffers(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, "", "", 24, 48))
	assert.Equal(t, "24 clients wrote 48 blocks of 1 MiB and read them back\n", out.String())
}

func TestAWildcardSaysWhatItLeavesOut(t *testing.T) {
	var named, wildcard strings.Builder
	announce(&named, netip.MustParseAddrPort("192.0.2.1:7471"))
	assert.Equal(t, "serving on 192.0.2.1:7471\n", named.String())
	announce(&wildcard, netip.MustParseAddrPort("[::]:7471"))
	assert.Contains(t, wildcard.String(), "other clients are rejected")
}

func TestNoSuchBlock(t *testing.T) {
	c := connect(t, start(t, "127.0.0.1:0"))
	require.ErrorIs(t, c.do(t.Context(), opRead, 4), errRefused)
	require.NoError(t, roundTrip(t.Context(), c, 3))
}

func TestTheClientReconnectsToANewServer(t *testing.T) {
	first := start(t, "127.0.0.1:0")
	c := connect(t, first)
	require.NoError(t, roundTrip(t.Context(), c, 0))
	require.NoError(t, first.close())

	done := make(chan error, 1)
	go func() { done <- roundTrip(t.Context(), c, 1) }()
	start(t, first.addr())
	require.NoError(t, <-done)
}

func TestACancelledReadLeavesTheBufferAlone(t *testing.T) {
	s := start(t, "127.0.0.1:0")
	c := connect(t, s)
	require.NoError(t, roundTrip(t.Context(), c, 0))
	mine := bytes.Repeat([]byte{7}, blockSize)

	// The server has taken a buffer for the request, and waits for its disk.
	s.disk.mu.Lock()
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- c.do(ctx, opRead, 0) }()
	assert.Eventually(t, func() bool { return len(s.pool) < poolBuffers }, time.Minute, time.Millisecond)
	cancel()
	assert.ErrorIs(t, <-done, context.Canceled)
	copy(c.buffer(), mine)
	s.disk.mu.Unlock()

	require.Eventually(t, func() bool { return len(s.places) == 0 }, time.Minute, time.Millisecond)
	assert.Len(t, s.pool, poolBuffers)
	assert.True(t, bytes.Equal(mine, c.buffer()))
	require.NoError(t, roundTrip(t.Context(), c, 0))
}

// More bad clients come than the SRQ has slots, so losing one each would show.
func TestBadClientsCostNothing(t *testing.T) {
	s := start(t, "127.0.0.1:0")
	_, err := cm.Dial(t.Context(), s.addr())
	var refusal *cm.RejectError
	require.ErrorAs(t, err, &refusal)
	assert.Contains(t, string(refusal.PrivateData), "this is blockserver 1")

	for i := range 2*maxClients + 10 {
		conn, err := cm.Dial(t.Context(), s.addr(), cm.WithPrivateData([]byte(greeting)))
		require.NoError(t, err)
		_, err = conn.QP().PostSend(verbs.SendWR{Op: verbs.OpSend, Inline: make([]byte, 1+i%2*requestLen)})
		require.NoError(t, err)
		select {
		case <-conn.Done():
		case <-time.After(time.Minute):
			t.Fatal("the server kept a bad client")
		}
		require.NoError(t, conn.Close())
	}
	require.NoError(t, roundTrip(t.Context(), connect(t, s), 0))
}

func FuzzRequest(f *testing.F) {
	seed := make([]byte, requestLen)
	request{op: opRead, block: 3, buffer: verbs.RemoteBuffer{Addr: 1, Length: blockSize, RKey: 2}}.encode(seed)
	f.Add(seed)
	f.Add(seed[1:])
	f.Fuzz(func(t *testing.T, b []byte) {
		first, err := decodeRequest(b)
		if err != nil {
			return
		}
		require.EqualValues(t, blockSize, first.buffer.Length)
		again := make([]byte, requestLen)
		first.encode(again)
		second, err := decodeRequest(again)
		require.NoError(t, err)
		require.Equal(t, first, second)
	})
}
