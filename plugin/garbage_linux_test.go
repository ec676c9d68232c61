package plugin_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/verbs"
)

// Garbage may cost the device. It may not crash or hang the host, or give it a
// completion that is not of its own requests.
func TestGarbageInTheRings(t *testing.T) {
	t.Parallel()
	host := loadRXE(t)
	for seed := range uint64(12) {
		l := newLoop(t, host.open(t, "plugin:"), verbs.QPConfig{})
		for range 8 {
			require.NoError(t, l.post())
		}
		wcs := make([]verbs.WC, 4)
		must(l.cq.Wait(deadline(t), wcs[:1]))(t) // the others stay in the ring
		if err := probe(t, l.dev).Scribble(seed); err != nil {
			require.ErrorIs(t, err, iface.ErrRemoved)
		}
		for range 8 {
			_ = l.post() // any answer will do, here and below
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			n, _ := l.cq.Wait(ctx, wcs)
			cancel()
			for _, wc := range wcs[:n] {
				require.Contains(t, []uint64{1, 2}, wc.ID)
				require.True(t, wc.Err() != nil || wc.Op == verbs.WCRecvWriteImm || wc.Len <= 8, "%+v", wc)
			}
		}
		require.NoError(t, l.close())
	}
	assert.NoError(t, newLoop(t, host.open(t, "plugin:"), verbs.QPConfig{}).exchange(deadline(t)))
}

func TestCorruptRingKillsThePlugin(t *testing.T) {
	host := loadRXE(t)
	dev := host.open(t, "plugin:")
	cq, pid := must(openContext(t, dev).CreateCQ(verbs.CQConfig{}))(t), host.pid()
	require.NoError(t, probe(t, dev).Do("spoil completions"))
	_, err := cq.Poll(make([]verbs.WC, 1))
	assert.ErrorIs(t, err, iface.ErrRemoved)
	assert.ErrorIs(t, err, bridge.ErrRing)
	require.Eventually(t, func() bool { return state(pid) == "" }, patience, time.Millisecond)
}

func TestAbsurdGrant(t *testing.T) {
	hca := openContext(t, load(t, plugin.Options{}, binary(t, "greedy")).open(t, "plugin:"))
	_, err := must(hca.AllocPD())(t).CreateQP(verbs.QPConfig{SendCQ: must(hca.CreateCQ(verbs.CQConfig{}))(t)})
	assert.ErrorIs(t, err, iface.ErrRemoved)
	assert.ErrorContains(t, err, "-1 SGEs")
}

func openContext(t *testing.T, dev iface.Provider) *verbs.Context {
	hca := must(verbs.Open(dev))(t)
	t.Cleanup(func() { assert.NoError(t, hca.Close()) })
	return hca
}
