package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/rig/worker"
	"github.com/verbena/verbena/verbs"
)

func TestMain(m *testing.M) {
	worker.Serve(append(services(), Hoarder{})...)
	os.Exit(m.Run())
}

// The limits are for full sizes and a quiet host, so this leaves them unjudged.
func TestEveryCheckRunsAtItsLeastSize(t *testing.T) {
	restTime = 0
	for _, c := range checks {
		if c.needsHistory() {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			require.NoError(t, c.run(ctx, c.least, &report{out: t.Output()}))
		})
	}
}

func TestABrokenLimitOrAnErrorFailsTheRun(t *testing.T) {
	judging := func(name string, f func(*report) error) check {
		return check{name: name, run: func(_ context.Context, _ int, r *report) error { return f(r) }}
	}
	var out strings.Builder
	err := runChecks(&out, []check{
		judging("over", func(r *report) error { r.atMost("figure", 1.001, 1); return nil }),
		judging("within", func(r *report) error { r.atMost("figure", 1, 1); return nil }),
		judging("equal", func(r *report) error { r.under("figure", 1, 1); return nil }),
		judging("broken", func(*report) error { return errors.New("no figure") }),
	}, 1, time.Minute)
	require.EqualError(t, err, "failed: [over equal broken]")
	assert.Contains(t, out.String(), "at most 1: EXCEEDED")
}

// Hoarder is a worker that holds shared memory in known ways.
type Hoarder struct{}

// Hoard fills a memory file, keeps it open, and maps it so many times.
func (Hoarder) Hoard(mappings int, _ *worker.None) error {
	fd, err := unix.MemfdCreate("hoard", 0)
	if err != nil {
		return err
	}
	if _, err := unix.Write(fd, make([]byte, 4*mib)); err != nil {
		return err
	}
	for range mappings {
		if _, err := unix.Mmap(fd, 0, 4*mib, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE); err != nil {
			return err
		}
	}
	return nil
}

// Hide fills shared memory that has no descriptor.
func (Hoarder) Hide(worker.None, *worker.None) error {
	_, err := unix.Mmap(-1, 0, 4*mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	return err
}

func TestSharedMemoryCountsEachPageOnce(t *testing.T) {
	for name, hold := range map[string]func(*worker.Process) error{
		"mapped thrice": func(p *worker.Process) error { return p.Call("Hoarder.Hoard", 3, nil) },
		"never mapped":  func(p *worker.Process) error { return p.Call("Hoarder.Hoard", 0, nil) },
		"only mapped":   func(p *worker.Process) error { return p.Call("Hoarder.Hide", worker.None{}, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			p, err := worker.Start(t.Context(), worker.Options{})
			require.NoError(t, err)
			defer p.Close()
			require.NoError(t, hold(p))
			size, err := sharedMemory(p)
			require.NoError(t, err)
			assert.InDelta(t, 4*mib, size, 16*kib)
		})
	}
}

func TestMeshRefusesAMessageOutOfItsTurn(t *testing.T) {
	var m Mesh
	require.NoError(t, m.Open(Place{Index: 0, Of: 2}, new([]verbs.Endpoint)))
	defer m.qps[0].Context().Close()
	offset, length := piece(1, 0, 1)
	copy(m.inboxes[0].Bytes(), m.pattern[offset:][:length])
	require.ErrorContains(t, m.receive(&link{peer: 1}, verbs.WC{Len: uint32(length)}), "message 0 from node 1 to node 0 is wrong")
}

// This holds outside a clone too, where there is no history at all.
func TestAMissingCommitIsAFailure(t *testing.T) {
	require.ErrorContains(t, buildBoth(t.TempDir(), strings.Repeat("1", 40)), "history")
}
