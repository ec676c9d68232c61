package pingpong

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func config(kind Type, size int) Config {
	c := Config{Type: kind, Size: size, MTU: 1024, Iterations: 50, QPs: 1, Check: true, Timeout: time.Minute}
	if kind == SRQ {
		c.QPs = 7
	}
	return c
}

// play runs both ends until one fails or both have finished. The wrappers apply
// to the server's device.
func play(t *testing.T, client, server Config, wrappers ...iface.Wrapper) error {
	t.Helper()
	server.Server = true
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	results := make(chan error, 2)
	start := func(c Config, conn net.Conn, wrappers []iface.Wrapper) {
		device, err := registry.Open(ctx, "rxe:")
		require.NoError(t, err)
		defer device.Close()
		hca, err := verbs.Open(iface.Filter(device, wrappers...))
		require.NoError(t, err)
		go func() {
			_, err := Run(ctx, hca, conn, c)
			if err != nil {
				cancel()
			}
			results <- errors.Join(err, hca.Close(), conn.Close())
		}()
	}
	a, b := net.Pipe()
	start(client, a, nil)
	start(server, b, wrappers)
	return errors.Join(<-results, <-results)
}

func TestEveryType(t *testing.T) {
	for _, kind := range []Type{RC, UC, UD, SRQ} {
		for _, size := range []int{0, 1, 1024, 9000} {
			if kind != UD || size <= 1024 {
				t.Run(fmt.Sprint(kind, "/", size), func(t *testing.T) { require.NoError(t, play(t, config(kind, size), config(kind, size))) })
			}
		}
	}
}

func TestFewerIterationsThanQPs(t *testing.T) {
	c := config(SRQ, 8)
	c.Iterations = 2
	require.NoError(t, play(t, c, c))
}

func TestEndsThatDisagree(t *testing.T) {
	require.ErrorContains(t, play(t, config(RC, 10), config(RC, 20)), "it has 10 bytes, not 20")
	require.ErrorContains(t, play(t, config(UD, 5000), config(UD, 5000)), "does not fit the port's MTU")

	fewer := config(SRQ, 8)
	fewer.QPs = 2
	require.ErrorContains(t, play(t, fewer, config(SRQ, 8)), "different numbers of queue pairs")

	longer := config(UC, 8)
	longer.Iterations, longer.Timeout = 51, time.Second
	require.ErrorContains(t, play(t, config(UC, 8), longer), "nothing came for 1s")
}

func TestCheckFindsWrongData(t *testing.T) {
	shifted := driver.Def.Wrap(func(table *driver.Table) {
		create := table.CreateQP
		table.CreateQP = func(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
			qp, err := create(pd, config)
			post := qp.PostSend
			qp.PostSend = func(wrs []driver.SendWR) (int, error) {
				wrs[0].SGL[0].Addr++
				return post(wrs)
			}
			return qp, err
		}
	})
	require.ErrorContains(t, play(t, config(RC, 500), config(RC, 500), shifted), "message 1: invalid data")
}

const sample = "0003:000011:abcdef:00000000000000000000ffffc0000202\x00"

func TestAddressesAreThoseOfTheCTools(t *testing.T) {
	e := verbs.Endpoint{LID: 3, QPN: 0x11, PSN: 0xabcdef, GID: netip.MustParseAddr("192.0.2.2").As16()}
	assert.Equal(t, sample, string(appendAddress(nil, e)))
	got, err := parseAddress([]byte(sample))
	require.NoError(t, err)
	assert.Equal(t, e, got)

	_, err = readAddresses(strings.NewReader(sample[:20]), 1, 1)
	require.ErrorContains(t, err, "same type of pingpong")
}

func FuzzParseAddress(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte(strings.Replace(sample, ":", "/", 1)))
	f.Fuzz(func(t *testing.T, b []byte) {
		if e, err := parseAddress(b); err == nil {
			again, err := parseAddress(appendAddress(nil, e))
			require.NoError(t, err)
			assert.Equal(t, e, again)
		}
	})
}
