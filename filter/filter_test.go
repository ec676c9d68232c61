package filter_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/filter"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

// An interface that the filters have never heard of.
type pipeTable struct {
	_     struct{}
	Open  func(name string, sizes ...int) (pipe, error) `since:"1.0"`
	Close func(handle any) error                        `since:"1.0"`
	Peek  func() error                                  `since:"1.0,optional"`
}

type pipe struct {
	Handle any
	Ends
	Flush func(force bool, n int) error
}

type Ends struct {
	Post func([]driver.SendWR) (int, error)
	Poll func([]driver.WC) (int, error)
}

type pipeState struct {
	secret string
	ready  int
}

var pipeDef = iface.Define[pipeTable](uuid.MustParse("0e0e5c5d-61cf-4a0a-9a51-0d1f0c2a7b10"), "pipe", iface.V(1, 0))

var errNoName = errors.New("no name")

func newPipes(destroyed func()) (*iface.Set, *pipeState) {
	state := &pipeState{secret: "private to the driver"}
	return iface.NewSet(destroyed, pipeDef.Offer(iface.V(1, 0), &pipeTable{
		Open: func(name string, _ ...int) (pipe, error) {
			if name == "" {
				return pipe{}, errNoName
			}
			return pipe{Handle: state, Flush: func(bool, int) error { return nil }, Ends: Ends{
				Post: func(wrs []driver.SendWR) (int, error) {
					if len(wrs) > 1 {
						return 1, driver.ErrQueueFull
					}
					return len(wrs), nil
				},
				Poll: func(wcs []driver.WC) (int, error) {
					wcs[0] = driver.WC{ID: 7}
					return state.ready, nil
				},
			}}, nil
		},
		Close: func(handle any) error {
			if handle != any(state) {
				return errors.New("not my handle")
			}
			return nil
		},
	})), state
}

func query(t *testing.T, p iface.Provider) *iface.Ref[pipeTable] {
	t.Helper()
	ref, err := iface.Query(p, pipeDef, iface.V(1, 0))
	require.NoError(t, err)
	t.Cleanup(ref.Release)
	return ref
}

func textLogger(level slog.Leveler) (*slog.Logger, *bytes.Buffer) {
	var out bytes.Buffer
	return slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: level})), &out
}

func TestCountCoversAnUnknownInterface(t *testing.T) {
	device, _ := newPipes(nil)
	counter := filter.Count(device)
	table := query(t, counter).Table

	_, err := table.Open("")
	require.ErrorIs(t, err, errNoName)
	p, err := table.Open("a", 1, 2)
	require.NoError(t, err)
	n, err := p.Post(make([]driver.SendWR, 2))
	assert.Equal(t, 1, n)
	assert.Same(t, driver.ErrQueueFull, err)
	require.NoError(t, p.Flush(true, 1))

	assert.Equal(t, map[string]filter.Tally{
		"pipe.Open":       {Calls: 2, Errors: 1},
		"pipe.pipe.Post":  {Calls: 1, Errors: 1},
		"pipe.pipe.Flush": {Calls: 1},
	}, counter.Counts())
}

func TestFiltersChangeNothingElse(t *testing.T) {
	logger, _ := textLogger(filter.LevelHotPath)
	for name, wrap := range map[string]func(iface.Provider) iface.Provider{
		"count": func(p iface.Provider) iface.Provider { return filter.Count(p) },
		"trace": func(p iface.Provider) iface.Provider { return filter.Trace(p, logger) },
	} {
		t.Run(name, func(t *testing.T) {
			destroyed := false
			device, _ := newPipes(func() { destroyed = true })
			filtered := wrap(device)
			ref, bare := query(t, filtered), query(t, device)

			assert.Equal(t, device.Interfaces(), filtered.Interfaces())
			assert.False(t, ref.Has("Peek"), "an absent call stays absent")
			assert.ErrorIs(t, ref.Table.Peek(), errors.ErrUnsupported)
			_, err := iface.Query(filtered, driver.Def, iface.V(1, 0))
			assert.ErrorIs(t, err, iface.ErrNoInterface)

			p, err := ref.Table.Open("a")
			require.NoError(t, err)
			assert.NoError(t, bare.Table.Close(p.Handle), "the handle works past the filter")

			bare.Release()
			require.NoError(t, device.Close())
			assert.False(t, destroyed)
			ref.Release()
			assert.True(t, destroyed, "the reference goes down through the filter")
		})
	}
}

func TestTraceRecords(t *testing.T) {
	device, state := newPipes(nil)
	var level slog.LevelVar
	level.Set(slog.LevelDebug)
	logger, out := textLogger(&level)
	table := query(t, filter.Trace(device, logger)).Table
	next := func() string {
		defer out.Reset()
		return out.String()
	}

	p, err := table.Open("a", 1, 2)
	require.NoError(t, err)
	line := next()
	assert.Contains(t, line, `level=DEBUG msg=pipe.Open args="\"a\", [1 2]" results="{Handle:*filter_test.pipeState(0x`)
	assert.NotContains(t, line, state.secret)

	_, _ = p.Post(make([]driver.SendWR, 1))
	assert.Empty(t, next(), "the hot path has its own level")

	level.Set(filter.LevelHotPath)
	_, _ = p.Post([]driver.SendWR{{ID: 1, Inline: []byte("payload")}, {ID: 2, Op: driver.OpSend}, {ID: 3}})
	assert.Contains(t, next(), `args="[{ID:1 Op:Write Inline:(7 bytes)} {ID:2 Op:Send}]" results=1 err="queue is full`)

	wcs := make([]driver.WC, 8)
	_, _ = p.Poll(wcs)
	assert.Empty(t, next(), "an empty poll")
	state.ready = 1
	_, _ = p.Poll(wcs)
	assert.Contains(t, next(), `msg=pipe.pipe.Poll args="[{ID:7 Status:Success Op:Send}]" results=1`)

	for _, wrong := range []int{-3, 99} {
		state.ready = wrong
		n, _ := p.Poll(wcs)
		assert.Equal(t, wrong, n, "a driver's wrong count is reported, not acted on")
		assert.Equal(t, 1, strings.Count(next(), "\n"))
	}
}

func TestTraceUsesTheDefaultLogger(t *testing.T) {
	logger, out := textLogger(slog.LevelDebug)
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(logger)
	device, _ := newPipes(nil)
	_, _ = query(t, filter.Trace(device, nil)).Table.Open("")
	assert.Contains(t, out.String(), `err="no name"`)
	assert.False(t, logger.Enabled(context.Background(), filter.LevelHotPath))
}
