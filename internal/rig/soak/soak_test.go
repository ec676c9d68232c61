package main

import (
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/verbs/driver"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

func newSoak(wrappers ...iface.Wrapper) *soak {
	return &soak{seed: 1, duration: time.Minute, patience: time.Minute, out: io.Discard, hung: dumpAndExit, wrappers: wrappers, outcomes: map[string]int{}}
}

func TestEveryEndingOnBothPaths(t *testing.T) {
	s := newSoak()
	for _, path := range []string{"path=udp", "path=auto"} {
		for i, ending := range append([]ending{orderly}, harms...) {
			w := s.newWorker(0, path, false)
			c := w.plan(rand.New(rand.NewPCG(1, uint64(i))))
			c.ending = ending
			require.NoError(t, w.openDevices())
			assert.NoError(t, s.watched(ending.name, c.run), path)
			require.NoError(t, w.closeDevices())
		}
	}
	assert.NotZero(t, s.bytes.Load())
}

func TestAWrongByteIsFound(t *testing.T) {
	offByOne := driver.Def.Wrap(func(table *driver.Table) {
		create := table.CreateQP
		table.CreateQP = func(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
			qp, err := create(pd, config)
			post := qp.PostSend
			qp.PostSend = func(wrs []driver.SendWR) (int, error) {
				if wrs[0].Op == driver.OpWrite {
					wrs[0].RemoteAddr++
				}
				return post(wrs)
			}
			return qp, err
		}
	})
	assert.ErrorIs(t, newSoak(offByOne).run(), errWrong)
}

func TestAHangIsFound(t *testing.T) {
	found := make(chan string)
	s := &soak{patience: time.Millisecond, hung: func(what string) { found <- what }}
	assert.NoError(t, s.watched("this", func() error { assert.Contains(t, <-found, "this"); return nil }))
}

func TestALeakIsFound(t *testing.T) {
	samples := make([]sample, rounds)
	samples[rounds-1][descriptors] = 100
	assert.NoError(t, checkFlat(samples), "one high sample is no leak")
	for i := range samples {
		samples[i][descriptors] = i
	}
	assert.ErrorContains(t, checkFlat(samples), "from 4 to 15 descriptors")
}
