package rsocket

import (
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/nettest"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/internal/rig/likeiwarp"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

func onIWARP(t *testing.T) Config {
	dev, err := registry.Open(t.Context(), "rxe:")
	require.NoError(t, err)
	defer dev.Close()
	hca, err := verbs.Open(likeiwarp.Filter(dev))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, hca.Close()) })
	return Config{Options: []cm.Option{cm.WithDevice(hca)}}
}

func TestIWARPIsANetConn(t *testing.T) {
	config := onIWARP(t)
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		a, b, err := makePipe(config, config)
		return a, b, func() { _, _ = a.Close(), b.Close() }, err
	})
}

// The device fails a send that finds no receive, and one that the server makes first.
func TestOnIWARPTheServerMayWriteFirstAndOutrunItsReader(t *testing.T) {
	config := onIWARP(t)
	config.BufferSize = minBufferSize
	client, server := pipe(t, config, config)
	want := randomBytes(64 << 10)
	written := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < len(want) && err == nil; i += 4 { // more messages than receives
			_, err = server.Write(want[i : i+4])
		}
		if err == nil {
			err = server.Close()
		}
		written <- err
	}()
	got, err := io.ReadAll(client)
	require.NoError(t, err)
	require.NoError(t, <-written)
	assert.Equal(t, want, got)
}

func TestOnIWARPCloseTellsOfDataThatNoReadHasConfirmed(t *testing.T) {
	config := onIWARP(t)
	client, server := pipe(t, config, config)
	_, err := client.Write([]byte("unconfirmed"))
	require.NoError(t, err)
	server.reset()
	_, err = client.Read(make([]byte, 1))
	require.Error(t, err)
	assert.ErrorContains(t, client.Close(), "data may be lost")
}
