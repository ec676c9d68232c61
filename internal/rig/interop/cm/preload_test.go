//go:build lab && linux

package cm

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/internal/rig/lab"
	"github.com/verbena/verbena/rsocket"
)

const (
	preload  = "LD_PRELOAD=/usr/lib/x86_64-linux-gnu/rsocket/librspreload.so"
	echoSize = 150_001 // more than either side's buffer
)

func echoArgs(t *testing.T, role string, at netip.AddrPort) []string {
	host, port := hostAndPort(at)
	return []string{preload, lab.BuildC(t, "testdata/echo.c"), role, host, port, strconv.Itoa(echoSize)}
}

func TestHalfCloseWithAPreloadedServer(t *testing.T) {
	theirs := side{Node: newer(t).Node, addr: newer(t).IPv4}
	at := theirs.newAddress()
	server := startC(t, theirs, at.Port(), "env", echoArgs(t, "server", at)...)
	conn, err := rsocket.Dial(t.Context(), at.String())
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(4*time.Minute)))

	want := make([]byte, echoSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	_, err = conn.Write(want)
	require.NoError(t, err)
	require.NoError(t, conn.CloseWrite())
	got, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got))
	require.NoError(t, conn.Close())
	server.Success(t)
}

func TestHalfCloseWithAPreloadedClient(t *testing.T) {
	at := side{addr: lab.Host().IPv4}.newAddress()
	ln, err := rsocket.Listen(t.Context(), at.String())
	require.NoError(t, err)
	defer ln.Close()
	served := make(chan error, 1)
	go func() { served <- echoAtTheEnd(ln) }()
	newer(t).Run(t, "env", echoArgs(t, "client", at)...)
	require.NoError(t, <-served)
}

func echoAtTheEnd(ln *rsocket.Listener) error {
	conn, err := ln.Accept()
	if err != nil {
		return err
	}
	defer conn.Close()
	data, err := io.ReadAll(conn)
	if err != nil {
		return err
	}
	if _, err := conn.Write(data); err != nil {
		return err
	}
	return conn.Close()
}
