package perf

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/tool/rendezvous"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func openHCA(t *testing.T, wrappers ...iface.Wrapper) *verbs.Context {
	t.Helper()
	device, err := registry.Open(t.Context(), "rxe:")
	require.NoError(t, err)
	defer device.Close()
	hca, err := verbs.Open(iface.Filter(device, wrappers...))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, hca.Close()) })
	return hca
}

// startServer returns the client's end of the control stream, and a function
// that waits for the server's outcome.
func startServer(ctx context.Context, t *testing.T) (net.Conn, func() ([]Result, error)) {
	t.Helper()
	ours, theirs := net.Pipe()
	hca, done := openHCA(t), make(chan struct{})
	var (
		results []Result
		err     error
	)
	go func() {
		defer close(done)
		err = Serve(ctx, hca, theirs, rendezvous.Source{}, func(r Result) { results = append(results, r) })
	}()
	t.Cleanup(func() { _ = ours.Close(); <-done })
	return ours, func() ([]Result, error) { <-done; return results, err }
}

func TestEveryTestMovesItsMessages(t *testing.T) {
	var configs []Config
	for _, test := range Tests {
		configs = append(configs, Config{Test: test, Size: 8}, Config{Test: test, Size: 8, Verify: true, Events: test != WriteLat})
		if test != AtomicLat {
			configs = append(configs, Config{Test: test, Size: 1, Verify: true}, Config{Test: test, Size: 2051, Verify: true, MTU: 1024})
		}
		if !test.IsLatency() {
			configs = append(configs, Config{Test: test, Size: 100, Verify: true, QPs: 3, Depth: 32, Batch: 4},
				Config{Test: test, Size: 100, Verify: true, QPs: 3, Depth: 32, Batch: 2, Signal: 8},
				Config{Test: test, Size: 8, Signal: 48})
		}
	}
	conn, server := startServer(t.Context(), t)
	client := NewClient(t.Context(), openHCA(t), conn, rendezvous.Source{})
	var results []Result
	for _, c := range configs {
		c.Iterations = 192
		r, err := client.Measure(c)
		require.NoError(t, err, "%+v", c)
		assert.Equal(t, c.Iterations, r.Messages, "%+v", c)
		switch perMessage := r.Seconds / float64(r.Messages); c.Test {
		case SendLat, WriteLat:
			assert.InEpsilon(t, perMessage/2*1e6, r.Mean, 1e-6)
		case ReadLat, AtomicLat:
			assert.InEpsilon(t, perMessage*1e6, r.Mean, 1e-6)
		default:
			assert.InEpsilon(t, float64(c.Size)/perMessage/1e9, r.GBPerSecond, 1e-6)
			assert.InEpsilon(t, 1/perMessage/1e6, r.MmsgPerSecond, 1e-6)
		}
		if c.Test.IsLatency() {
			assert.IsNonDecreasing(t, []float64{0, r.P50, r.P99, r.Max})
		}
		results = append(results, r)
	}
	require.NoError(t, client.Close())
	reported, err := server()
	require.NoError(t, err)
	assert.Equal(t, results, reported)
}

// spoiling makes a device that gets every request after the twentieth slightly wrong.
func spoiling() iface.Wrapper {
	return driver.Def.Wrap(func(table *driver.Table) {
		create := table.CreateQP
		table.CreateQP = func(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
			qp, err := create(pd, config)
			post, count := qp.PostSend, 0
			qp.PostSend = func(wrs []driver.SendWR) (int, error) {
				wrs = slices.Clone(wrs)
				for i := range wrs {
					if count++; count > 20 {
						spoil(&wrs[i])
					}
				}
				return post(wrs)
			}
			return qp, err
		}
	})
}

func spoil(wr *driver.SendWR) {
	wr.SGL = slices.Clone(wr.SGL)
	switch wr.Op {
	case driver.OpFetchAdd:
		wr.Operand++
	case driver.OpSend:
		wr.SGL[0].Addr++
	default: // leaves out the first byte
		wr.SGL[0].Addr++
		wr.SGL[0].Length--
		wr.RemoteAddr++
	}
}

func TestVerifyFindsWrongData(t *testing.T) {
	for _, test := range Tests {
		t.Run(string(test), func(t *testing.T) {
			c := Config{Test: test, Size: 1001, Iterations: 100, Verify: true}
			if test == AtomicLat {
				c.Size = 8
			}
			conn, server := startServer(t.Context(), t)
			client := NewClient(t.Context(), openHCA(t, spoiling()), conn, rendezvous.Source{})
			defer client.Close()
			_, err := client.Measure(c)
			require.ErrorContains(t, err, "the data is corrupt")
			_, err = server()
			require.ErrorContains(t, err, "the data is corrupt")
		})
	}
}

func TestEitherEndCanBeInterrupted(t *testing.T) {
	for _, test := range []Test{SendLat, WriteLat, SendRate, ReadBW} {
		for _, who := range []string{"client", "server"} {
			t.Run(fmt.Sprint(test, "/", who), func(t *testing.T) {
				short, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
				defer cancel()
				clientCtx, serverCtx := short, t.Context()
				if who == "server" {
					clientCtx, serverCtx = serverCtx, clientCtx
				}
				conn, server := startServer(serverCtx, t)
				client := NewClient(clientCtx, openHCA(t), conn, rendezvous.Source{})
				_, err := client.Measure(Config{Test: test, Size: 8, Duration: time.Hour})
				require.Error(t, err)
				require.NoError(t, client.Close())
				results, _ := server() // no error, if the client left before its request
				assert.Empty(t, results)
			})
		}
	}
}

func TestServerRefusesBadRequests(t *testing.T) {
	const start = `{"verbena_perf":1,"config":{"test":"send-bw","iterations":1,`
	for line, want := range map[string]string{
		"GET / HTTP/1.1":                                       "not verbena perf",
		`{"verbena_perf":2}`:                                   "version 2",
		`{"verbena_perf":1}`:                                   "names no test",
		start + `"size":4294967296}}`:                          "size",
		start + `"size":8,"qps":-1}}`:                          "queue pairs",
		start + `"size":8,"batch":4,"signal":6}}`:              "not a multiple",
		start + `"size":8,"depth":4,"signal":8}}`:              "signal 8 is not between",
		start + `"size":8}}`:                                   "the peer has 0 queue pairs",
		start + `"size":1073741824,"depth":64,"verify":true}}`: "lower the depth",
	} {
		conn, server := startServer(t.Context(), t)
		fmt.Fprintln(conn, line)
		_, _ = io.Copy(io.Discard, conn)
		_, err := server()
		require.ErrorContains(t, err, want)
	}
}

func TestLoopsDoNotAllocate(t *testing.T) {
	for _, test := range []Test{SendLat, SendRate, WriteBW} {
		conn, _ := startServer(t.Context(), t)
		client := NewClient(t.Context(), openHCA(t), conn, rendezvous.Source{})
		allocations := func(n int64) float64 {
			return testing.AllocsPerRun(1, func() {
				_, err := client.Measure(Config{Test: test, Size: 8, Iterations: n})
				require.NoError(t, err)
			})
		}
		// Setting up allocates, and so do a software device's timers now and then.
		assert.Less(t, allocations(1024)-allocations(64), 500.0, test)
		require.NoError(t, client.Close())
	}
}

func FuzzRequest(f *testing.F) {
	f.Add([]byte(`{"verbena_perf":1,"config":{"test":"send-rate","size":8,"iterations":1,"depth":7,"batch":2,"signal":4,"qps":3}}`))
	f.Add([]byte(`{"verbena_perf":1,"config":{"test":"read-lat","size":99,"duration":1,"verify":true},"endpoints":["00"]}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		m, err := parseMessage(line)
		if err != nil || m.Config == nil || m.Config.Validate() != nil {
			return
		}
		c := m.Config.withDefaults()
		require.NoError(t, c.Validate())
		assert.Equal(t, c, c.withDefaults(), "both ends apply the defaults")
		assert.GreaterOrEqual(t, c.Depth, c.Signal)
	})
}
