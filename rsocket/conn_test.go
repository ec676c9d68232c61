package rsocket

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/nettest"

	"github.com/verbena/verbena/cm"
	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

// asServer is set for a child of the test binary that is to run echoServer.
const asServer = "RSOCKET_TEST_SERVER"

// echoServer prints its address, and echoes until its standard input ends.
func echoServer() error {
	ln, err := Listen(context.Background(), "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(ln.Addr())
	go echo(ln)
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// echo serves until the listener is closed and its connections have ended.
func echo(ln net.Listener) {
	var served sync.WaitGroup
	defer served.Wait()
	for {
		c, err := ln.Accept()
		if err != nil {
			return
		}
		served.Go(func() {
			_, _ = io.Copy(c, c)
			_ = c.Close()
		})
	}
}

func TestMain(m *testing.M) {
	if os.Getenv(asServer) != "" {
		fmt.Println(echoServer())
		return
	}
	if err := os.Unsetenv("VERBENA_DEVICE"); err != nil {
		panic(err)
	}
	leakcheck.Main(m)
}

func openContext(t testing.TB, name string) *verbs.Context {
	dev, err := registry.Open(t.Context(), name)
	require.NoError(t, err)
	defer dev.Close()
	hca, err := verbs.Open(dev)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, hca.Close()) })
	return hca
}

// on returns a Config for a new device of that name.
func on(t testing.TB, name string) Config {
	return Config{Options: []cm.Option{cm.WithDevice(openContext(t, name))}}
}

func listen(t testing.TB, config Config) *Listener {
	ln, err := config.Listen(t.Context(), "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, ln.Close()) })
	return ln
}

func makePipe(client, server Config) (a, b *Conn, err error) {
	ln, err := server.Listen(context.Background(), "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	defer ln.Close()
	a, err = client.Dial(context.Background(), ln.Addr().String())
	if err != nil {
		return nil, nil, err
	}
	accepted, err := ln.Accept()
	b, _ = accepted.(*Conn)
	return a, b, err
}

func pipe(t testing.TB, client, server Config) (a, b *Conn) {
	a, b, err := makePipe(client, server)
	require.NoError(t, err)
	for _, c := range []*Conn{a, b} {
		require.NoError(t, c.SetDeadline(time.Now().Add(3*time.Minute)))
		t.Cleanup(func() { _ = c.Close() })
	}
	return a, b
}

func TestNettest(t *testing.T) {
	t.Parallel()
	udp := "rxe:path=udp"
	for name, configs := range map[string][2]Config{"one device": {}, "UDP": {on(t, udp), on(t, udp)}} {
		t.Run(name, func(t *testing.T) {
			nettest.TestConn(t, func() (c1, c2 net.Conn, stop func(), err error) {
				a, b, err := makePipe(configs[0], configs[1])
				return a, b, func() { _, _ = a.Close(), b.Close() }, err
			})
		})
	}
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(b)
	return b
}

func TestHTTP(t *testing.T) {
	ln := listen(t, Config{})
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})}
	served := make(chan error, 1)
	go func() { served <- server.Serve(ln) }()
	client := &http.Client{Transport: &http.Transport{DialContext: on(t, "rxe:").DialContext}}
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			for _, size := range []int{0, 1 + i, 1<<20 + i} {
				want := randomBytes(size)
				resp, err := client.Post(fmt.Sprintf("http://%v/", ln.Addr()), "", bytes.NewReader(want))
				if !assert.NoError(t, err) {
					return
				}
				got, err := io.ReadAll(resp.Body)
				assert.NoError(t, err)
				assert.NoError(t, resp.Body.Close())
				assert.True(t, bytes.Equal(want, got))
			}
		})
	}
	wg.Wait()
	client.CloseIdleConnections()
	_ = server.Close()
	assert.ErrorIs(t, <-served, http.ErrServerClosed)
}

// The writes are of all sizes, and the first row has more than a credit counter holds.
func TestEchoWithHalfClose(t *testing.T) {
	for _, c := range []struct {
		device                  string
		buffer, size, mostWrite int
	}{
		{"rxe:", 0, 70_000, 1},
		{"rxe:", 4097, 1 << 20, 9000},
		{"rxe:path=udp,loss=0.01,seed=3", 0, 1 << 20, 200_000},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			client, server := on(t, c.device), on(t, c.device)
			client.BufferSize = c.buffer
			a, b := pipe(t, client, server)
			want := randomBytes(c.size)
			var wg sync.WaitGroup
			defer wg.Wait()
			wg.Go(func() {
				_, err := io.Copy(b, b)
				assert.NoError(t, err)
				assert.NoError(t, b.Close())
			})
			wg.Go(func() {
				random := rand.New(rand.NewPCG(1, 2))
				for rest := want; len(rest) > 0; {
					n, err := a.Write(rest[:min(len(rest), 1+random.IntN(c.mostWrite))])
					rest = rest[n:]
					if !assert.NoError(t, err) {
						break
					}
				}
				assert.NoError(t, a.CloseWrite())
				_, err := a.Write([]byte{1})
				assert.ErrorIs(t, err, syscall.EPIPE)
			})
			got, err := io.ReadAll(a)
			require.NoError(t, err)
			require.True(t, bytes.Equal(want, got))
		})
	}
}

func TestBackPressure(t *testing.T) {
	a, b := pipe(t, Config{}, Config{BufferSize: 8192})
	want := randomBytes(100_000)
	n, err := a.Write(want[:8192])
	require.NoError(t, err)
	require.NoError(t, a.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
	more, err := a.Write(want[n:])
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.Zero(t, more, "the reader's buffer is full")

	require.NoError(t, a.SetWriteDeadline(time.Time{}))
	go func() {
		_, _ = a.Write(want[n:])
		_ = a.Close()
	}()
	got, err := io.ReadAll(b)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got))
}

func TestDataOutlivesThePeer(t *testing.T) {
	a, b := pipe(t, on(t, "rxe:path=udp"), on(t, "rxe:path=udp"))
	_, err := a.Write([]byte("last words"))
	require.NoError(t, err)
	require.NoError(t, a.Close())
	<-b.conn.Done()
	got, err := io.ReadAll(b)
	require.NoError(t, err)
	assert.Equal(t, "last words", string(got))
	_, err = b.Write([]byte{1})
	assert.ErrorIs(t, err, syscall.EPIPE)
	assert.NoError(t, b.Close())
	assert.ErrorIs(t, b.Close(), net.ErrClosed)
}

func TestAnAbruptEndIsNoEOF(t *testing.T) {
	a, b := pipe(t, Config{}, Config{})
	a.reset()
	_, err := b.Read(make([]byte, 1))
	assert.ErrorIs(t, err, syscall.ECONNRESET)
}

func TestKeepAliveNoticesASilentPeer(t *testing.T) {
	t.Parallel()
	cutOff := openContext(t, "rxe:path=udp")
	client := on(t, "rxe:path=udp")
	client.KeepAlive, client.Options = 5*time.Millisecond, append(client.Options, cm.WithACKTimeout(100*time.Millisecond))
	a, b := pipe(t, client, Config{KeepAlive: -1, Options: []cm.Option{cm.WithDevice(cutOff)}})

	// While the peer lives, it sees nothing of the probes.
	require.NoError(t, b.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	_, err := b.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)

	impair(t, cutOff, faults.Network{Loss: 1})
	_, err = a.Read(make([]byte, 1))
	assert.ErrorIs(t, err, syscall.ETIMEDOUT)
	assert.True(t, os.IsTimeout(err))
	assert.ErrorIs(t, err, verbs.StatusRetryExceeded)
}

func TestClosedPortAndClosedListener(t *testing.T) {
	ln := listen(t, Config{})
	waiting, err := Dial(t.Context(), ln.Addr().String())
	require.NoError(t, err)
	defer waiting.Close()
	require.NoError(t, ln.Close())
	_, err = waiting.Read(make([]byte, 1))
	assert.ErrorIs(t, err, syscall.ECONNRESET)
	_, err = ln.Accept()
	assert.ErrorIs(t, err, net.ErrClosed)
	_, err = Dial(t.Context(), ln.Addr().String())
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)
	_, err = Config{BufferSize: 1}.Dial(t.Context(), ln.Addr().String())
	assert.ErrorContains(t, err, "from 4096 to 536870912")
}

func TestSmallWritesAndReadsDoNotAllocate(t *testing.T) {
	a, b := pipe(t, Config{}, Config{})
	buf := make([]byte, 1000)
	assert.Zero(t, testing.AllocsPerRun(2000, func() {
		_, _ = a.Write(buf)
		_, _ = io.ReadFull(b, buf)
	}))
}
