package plugin_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/plugin"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

// TestMain also makes this binary a plugin, or a host to kill, when it is run
// under such a name.
func TestMain(m *testing.M) {
	name := filepath.Base(os.Args[0])
	if driver, ok := strings.CutPrefix(name, "verbena-driver-"); ok {
		plugin.Serve(testDriver(driver))
	}
	if name == "host" {
		runHost(os.Args[1])
	}
	// With the race detector a program otherwise sleeps a second before it exits.
	if err := os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0"); err != nil {
		panic(err)
	}
	leakcheck.Main(m)
}

// patience is far more than anything takes, even on a busy machine.
const patience = time.Minute

func deadline(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}

// link gives this binary a name in dir.
func link(t testing.TB, dir, name string) string {
	self, err := os.Executable()
	require.NoError(t, err)
	path := filepath.Join(dir, name)
	require.NoError(t, os.Symlink(self, path))
	return path
}

// binary returns a plugin with one of the drivers of testDriver.
func binary(t testing.TB, driver string) string {
	return link(t, t.TempDir(), "verbena-driver-"+driver)
}

// loaded is plugins in a registry of their own.
type loaded struct {
	*plugin.Host
	registry *registry.Registry
	log      *logBuffer
}

func load(t testing.TB, o plugin.Options, paths ...string) *loaded {
	l := &loaded{registry: new(registry.Registry), log: new(logBuffer)}
	o.Registry, o.Logger = l.registry, slog.New(slog.NewTextHandler(l.log, nil))
	if o.Timeout == 0 {
		o.Timeout = patience
	}
	var err error
	l.Host, err = plugin.Load(deadline(t), o, paths...)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, l.Close())
		if assert.NotContains(t, l.log.String(), "DATA RACE"); t.Failed() {
			t.Log(l.log)
		}
	})
	return l
}

func loadRXE(t testing.TB) *loaded { return load(t, plugin.Options{}, binary(t, "rxe")) }

func (l *loaded) pid() int { return l.Processes()[0].PID }

func (l *loaded) open(t testing.TB, name string) *registry.Device {
	dev, err := l.registry.Open(deadline(t), name)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, dev.Close()) })
	return dev
}

type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.String()
}

// loop is two connected QPs of one device, which complete into one CQ.
type loop struct {
	dev      *registry.Device
	hca      *verbs.Context
	pd       *verbs.PD
	cq       *verbs.CQ
	a, b     *verbs.QP
	from, to *verbs.MR
}

const regionSize = 64 << 10

func must[V any](value V, err error) func(testing.TB) V {
	return func(t testing.TB) V {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

// newLoop takes the device over.
func newLoop(t testing.TB, dev *registry.Device, config verbs.QPConfig) *loop {
	l := &loop{dev: dev, hca: must(verbs.Open(dev))(t)}
	t.Cleanup(func() { assert.NoError(t, l.close()) })
	l.pd = must(l.hca.AllocPD())(t)
	l.cq = must(l.hca.CreateCQ(verbs.CQConfig{Depth: 4096}))(t)
	l.from = must(l.pd.Alloc(regionSize, verbs.LocalWrite))(t)
	l.to = must(l.pd.Alloc(regionSize, verbs.LocalWrite|verbs.RemoteWrite))(t)
	config.SendCQ = l.cq
	l.a, l.b = must(l.pd.CreateQP(config))(t), must(l.pd.CreateQP(config))(t)
	if config.Type != verbs.UD {
		require.NoError(t, errors.Join(l.a.Connect(l.b.Endpoint()), l.b.Connect(l.a.Endpoint())))
	}
	return l
}

func (l *loop) close() error { return errors.Join(l.hca.Close(), l.dev.Close()) }

// post posts a receive and a send of 8 bytes, with the IDs 1 and 2.
func (l *loop) post() error {
	if _, err := l.b.PostRecv(verbs.RecvWR{ID: 1, SGL: []verbs.SGE{l.to.Slice(0, 8)}}); err != nil {
		return err
	}
	_, err := l.a.PostSend(verbs.SendWR{ID: 2, Op: verbs.OpSend, SGL: []verbs.SGE{l.from.Slice(0, 8)}})
	return err
}

// exchange sends a message, and waits for both completions.
func (l *loop) exchange(ctx context.Context) error {
	err := l.post()
	var wcs [1]verbs.WC
	for i := 0; i < 2 && err == nil; i++ {
		if _, err = l.cq.Wait(ctx, wcs[:]); err == nil {
			err = wcs[0].Err()
		}
	}
	return err
}
