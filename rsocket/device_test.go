package rsocket

import (
	"errors"
	"io"
	"runtime"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

// echoing returns the address of an echo server on a device of its own.
func echoing(t *testing.T) string {
	ln, err := on(t, "rxe:").Listen(t.Context(), "127.0.0.1:0")
	require.NoError(t, err)
	ended := later(func() error {
		echo(ln)
		return nil
	})
	t.Cleanup(func() { assert.NoError(t, errors.Join(ln.Close(), ended())) })
	return ln.Addr().String()
}

// visit dials, has a byte echoed, and returns the closed connection.
func visit(t *testing.T, config Config, address string) *Conn {
	c, err := config.Dial(t.Context(), address)
	require.NoError(t, err)
	require.NoError(t, write(c, []byte{1})())
	_, err = io.ReadFull(c, make([]byte, 1))
	require.NoError(t, err)
	require.NoError(t, c.Close())
	return c
}

func isKnown(hca *verbs.Context) bool {
	devices.Lock()
	defer devices.Unlock()
	return devices.byContext[hca] != nil
}

func TestADialersDeviceStaysOpenForAWhile(t *testing.T) {
	r := new(registry.Registry) // so that no other test has the device open
	require.NoError(t, r.Register(rxe.Driver()))
	config, address := Config{Options: []cm.Option{cm.WithRegistry(r)}}, echoing(t)
	var hca *verbs.Context
	eventually(t, "the next Dial finds it", func() bool {
		hca = visit(t, config, address).conn.Context()
		return visit(t, config, address).conn.Context() == hca
	})
	eventually(t, "it closes", func() bool {
		_, err := hca.QueryDevice()
		return errors.Is(err, verbs.ErrClosed)
	})
	assert.False(t, isKnown(hca))
	visit(t, config, address)
}

func TestTheCallersDeviceLosesOnlyItsSpareBuffers(t *testing.T) {
	c := visit(t, on(t, "rxe:"), echoing(t))
	eventually(t, "the buffers are freed", func() bool {
		_, err := c.stream.memory.pd.Alloc(1, 0)
		return errors.Is(err, verbs.ErrClosed)
	})
	_, err := c.conn.Context().AllocPD()
	assert.NoError(t, err)
}

func TestNothingRefersToAClosedConnection(t *testing.T) {
	client, server := on(t, "rxe:"), on(t, "rxe:")
	pipe(t, client, server) // keeps all that the connections of a device share
	var gone []func() bool
	for range 2 * maxSpares {
		a, b, err := makePipe(client, server)
		require.NoError(t, err)
		require.NoError(t, write(a, []byte{1})())
		require.NoError(t, readByte(b)())
		for _, c := range []*Conn{a, b} {
			require.NoError(t, c.Close())
			gone = append(gone, collected(c), collected(c.conn), collected(c.stream.qp), collected(c.stream.cq), collected(c.stream.memory.pd))
		}
	}
	for _, isGone := range gone {
		eventually(t, "collected", isGone)
	}
}

func collected[T any](p *T) func() bool {
	w := weak.Make(p)
	return func() bool {
		if w.Value() != nil {
			runtime.GC()
		}
		return w.Value() == nil
	}
}
