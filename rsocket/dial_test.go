package rsocket

import (
	"context"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/dnstest"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	verbsdriver "github.com/verbena/verbena/verbs/driver"
)

func TestDialTriesEveryAddress(t *testing.T) {
	dnstest.Serve(t, dnstest.Names{"node.test": {"127.0.0.2", "127.0.0.3", "::1"}})
	ln, err := Listen(t.Context(), "[::1]:0")
	require.NoError(t, err)
	defer ln.Close()
	port := ln.listener.Addr().Port()
	silent, err := cm.Listen(t.Context(), fmt.Sprint("127.0.0.3:", port))
	require.NoError(t, err)
	defer silent.Close()

	c, err := Dial(t.Context(), fmt.Sprint("node.test:", port))
	require.NoError(t, err)
	assert.Equal(t, ln.Addr(), c.RemoteAddr())
	assert.NoError(t, c.Close())
}

func TestErrorsAreThoseOfNet(t *testing.T) {
	check := func(err error, op string, addr string, kind error) {
		t.Helper()
		var failure *net.OpError
		require.ErrorAs(t, err, &failure)
		assert.Equal(t, op, failure.Op)
		assert.Equal(t, addr, fmt.Sprint(failure.Addr))
		assert.ErrorIs(t, err, kind)
	}
	silent, err := cm.Listen(t.Context(), "127.0.0.1:0")
	require.NoError(t, err)
	address := silent.Addr().String()
	_, err = Listen(t.Context(), address)
	check(err, "listen", address, syscall.EADDRINUSE)
	_, err = on(t, "rxe:").Listen(t.Context(), "192.0.2.123:1")
	check(err, "listen", "192.0.2.123:1", syscall.EADDRNOTAVAIL)

	soon, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err = Dial(soon, address)
	check(err, "dial", address, context.DeadlineExceeded)
	assert.True(t, os.IsTimeout(err))
	require.NoError(t, silent.Close())
	_, err = Dial(t.Context(), address)
	check(err, "dial", address, syscall.ECONNREFUSED)
	assert.False(t, os.IsTimeout(err))
}

func TestClientsThatPauseInTheHandshakeHoldUpNoOther(t *testing.T) {
	dev, err := registry.Open(t.Context(), "rxe:")
	require.NoError(t, err)
	defer dev.Close()
	asked := make(chan struct{})
	hca, err := verbs.Open(iface.Filter(dev, driver.Def.Wrap(func(table *driver.Table) {
		table.NextEvent = func(ctx context.Context, _ verbsdriver.Handle) (driver.Event, error) {
			asked <- struct{}{}
			<-ctx.Done()
			return driver.Event{}, ctx.Err()
		}
	})))
	require.NoError(t, err)
	defer hca.Close()

	ln := listen(t, Config{})
	paused := Config{Options: []cm.Option{cm.WithDevice(hca)}}
	ctx, cancel := context.WithCancel(t.Context())
	var dials sync.WaitGroup
	defer dials.Wait()
	defer cancel()
	for range maxReady {
		dials.Go(func() { _, _ = paused.Dial(ctx, ln.Addr().String()) })
		<-asked
	}
	eventually(t, "they have made room", func() bool { return len(ln.slow) == maxReady })
	c, err := Dial(t.Context(), ln.Addr().String())
	require.NoError(t, err)
	assert.NoError(t, c.Close())
	cancel()
	eventually(t, "they have left", func() bool { return len(ln.slow) == 0 })
}
