package verbs_test

import (
	"errors"
	"runtime"
	"sync"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
)

func TestARegionMayBeEmpty(t *testing.T) {
	h := newHost(t)
	a, _ := h.pair(verbs.QPConfig{})
	for _, buf := range [][]byte{nil, {}, make([]byte, 8)[:0]} {
		mr := must(h.pd.Register(buf, everyRight))
		must(a.PostSend(verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{mr.SGE()}, Remote: mr.Remote()}))
		require.NoError(t, h.next().Err())
		require.NoError(t, mr.Close())
	}
}

func TestAZeroBasedRegionMayStartAnywhere(t *testing.T) {
	h := newHost(t)
	a, _ := h.pair(verbs.QPConfig{})
	const access = everyRight | verbs.ZeroBased
	for _, mr := range []*verbs.MR{must(h.pd.Alloc(64, access)), must(h.pd.Register(h.mr.Bytes()[3:], access))} {
		assert.Zero(t, mr.Addr())
		assert.Equal(t, access, mr.Access())
		must(a.PostSend(verbs.SendWR{Op: verbs.OpAtomicWrite, Operand: 1<<64 - 1, Remote: mr.Remote().Slice(8, 8)}))
		require.NoError(t, h.next().Err())
		assert.Equal(t, []byte{0, 255, 255, 255, 255, 255, 255, 255, 255, 0}, mr.Bytes()[7:17])
	}
}

func TestADriverOf10GetsNoNewKindOfRegion(t *testing.T) {
	h := hostOfVersion10(t)
	refused(t, errOf(h.pd.Register(nil, 0)), verbs.ErrInvalid, "at least 1 byte")
	refused(t, errOf(h.pd.Register(h.mr.Bytes()[3:], verbs.ZeroBased)), errors.ErrUnsupported, "must start a page")
	refused(t, h.mr.Reregister(h.pd, nil, 0), errors.ErrUnsupported, "register again")
	assert.Zero(t, must(h.pd.Alloc(8, verbs.ZeroBased)).Addr())
}

func TestAReregisteredRegionBelongsToItsNewPD(t *testing.T) {
	h := newHost(t)
	first, second := must(h.hca.AllocPD()), must(h.hca.AllocPD())
	mr := must(first.Alloc(8, 0))
	refused(t, mr.Reregister(second, nil, verbs.RemoteWrite), verbs.ErrInvalid, "needs LocalWrite")
	require.NoError(t, mr.Reregister(second, nil, verbs.LocalWrite))
	require.NoError(t, first.Close())
	require.ErrorIs(t, mr.Reregister(first, nil, 0), verbs.ErrClosed)
	require.NoError(t, mr.Reregister(second, nil, 0))
	require.NoError(t, second.Close())
	assert.ErrorIs(t, mr.Reregister(h.pd, nil, 0), verbs.ErrClosed)
}

func TestReregistrationLetsGoOfTheOldSlice(t *testing.T) {
	h := newHost(t)
	buf := new([4096]byte)
	memory := weak.Make(buf)
	mr := must(h.pd.Register(buf[:], 0))
	require.NoError(t, mr.Reregister(h.pd, make([]byte, 100), 0))
	for i := 0; i < 5 && memory.Value() != nil; i++ {
		runtime.GC()
	}
	assert.Nil(t, memory.Value())
	assert.Equal(t, 100, mr.Len())
}

func TestAWindowKeepsItsRegionFromChanging(t *testing.T) {
	h := newHost(t)
	a, _ := h.pair(verbs.QPConfig{})
	mw := must(h.pd.AllocMW(verbs.MWType1))
	must(a.PostSend(verbs.SendWR{Op: verbs.OpBindMW, Bind: &verbs.Bind{Window: mw, Region: h.mr, Length: 8}}))
	require.NoError(t, h.next().Err())
	other := must(h.hca.AllocPD())
	refused(t, h.mr.Reregister(other, nil, 0), verbs.ErrBusy, mw.String())
	require.NoError(t, other.Close())
	require.NoError(t, mw.Close())
	assert.NoError(t, h.mr.Reregister(h.pd, nil, 0))
}

func TestReregistrationKeepsTheKeyBesideTraffic(t *testing.T) {
	h := newHost(t)
	a, _ := h.pair(verbs.QPConfig{})
	const access = everyRight | verbs.ZeroBased
	halves := [][]byte{h.mr.Bytes()[:2048], h.mr.Bytes()[2048:]}
	mr := must(h.pd.Register(halves[0], access))
	remote := mr.Remote()
	var changes sync.WaitGroup
	defer changes.Wait()
	changes.Go(func() {
		for i := range 1000 {
			assert.NoError(t, mr.Reregister(h.pd, halves[i%2], access))
		}
	})
	for range 1000 {
		must(a.PostSend(verbs.SendWR{Op: verbs.OpWrite, Inline: []byte("x"), Remote: remote}))
		require.NoError(t, h.next().Err())
	}
}
