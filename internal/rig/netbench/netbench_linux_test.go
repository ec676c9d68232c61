//go:build lab

package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/netns"
	"github.com/verbena/verbena/internal/rig/worker"
)

func TestMain(m *testing.M) {
	worker.Serve(new(Node), Relay{})
	netns.Main(m, nil)
}

// Users of other stacks report that transfers through a router's narrow port collapse or
// fail. The rates are for the benchmark, and for the simulated network in package roce.
func TestTransfersThroughANarrowPortCompleteWithLittleSentAgain(t *testing.T) {
	for _, c := range []struct {
		row, kind string
		mib       int
	}{
		{"port", writes, 24},
		{"port-12", reads, 24},
		{"slow", writes, 1},
		{"reorder", streams, 16},
	} {
		t.Run(c.row+"/"+c.kind, func(t *testing.T) {
			r := rows[slices.IndexFunc(rows, func(r row) bool { return r.name == c.row })]
			r.mib = c.mib
			m, err := measure(r, c.kind)
			require.NoError(t, err)
			assert.Less(t, m.sentAgain, mostSentAgain)
		})
	}
}
