package verbs_test

import (
	"errors"
	"math"
	"os"
	"runtime"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

func TestARegisteredSliceSurvivesCollection(t *testing.T) {
	h := newHost(t)
	a, _ := h.pair(verbs.QPConfig{})
	register := func() (verbs.RemoteBuffer, weak.Pointer[[4096]byte]) {
		buf := new([4096]byte)
		return must(h.pd.Register(buf[:], everyRight)).Remote(), weak.Make(buf)
	}
	remote, memory := register() // neither the slice nor its region is kept
	runtime.GC()
	runtime.GC()
	must(a.PostSend(verbs.SendWR{Inline: []byte("alive"), Remote: remote}))
	require.NoError(t, h.next().Err())
	require.NotNil(t, memory.Value())
	assert.Equal(t, "alive", string(memory.Value()[:5]))
}

// The userspace device keeps a pointer of its own, which would hide a fault here.
func TestOnlyItsRegionKeepsASliceAlive(t *testing.T) {
	h := newHost(t, func(table *driver.Table) {
		// A kernel keeps the address as a number, which the collector does not see.
		table.RegisterMR = func(driver.Handle, driver.MRConfig) (driver.MR, error) { return driver.MR{Handle: 1}, nil }
		table.DeregisterMR = func(driver.Handle) error { return nil }
	})
	buf := new([4096]byte)
	memory := weak.Make(buf)
	must(h.pd.Register(buf[:], everyRight))
	runtime.GC()
	runtime.GC()
	assert.NotNil(t, memory.Value())
}

func TestAClosedRegionLetsGoOfItsSlice(t *testing.T) {
	buf := new([4096]byte)
	memory := weak.Make(buf)
	require.NoError(t, must(newHost(t).pd.Register(buf[:], 0)).Close())
	for i := 0; i < 5 && memory.Value() != nil; i++ {
		runtime.GC()
	}
	assert.Nil(t, memory.Value())
}

func TestAStaleSliceDoesNotFault(t *testing.T) {
	mr := must(newHost(t).pd.Alloc(10_000, verbs.LocalWrite))
	mem := mr.Bytes()
	assert.Zero(t, mr.Addr()%uint64(os.Getpagesize()))
	assert.Equal(t, make([]byte, 10_000), mem[:cap(mem)])
	require.NoError(t, mr.Close())
	mem[9_999] = 1
	assert.Equal(t, []byte{0, 1}, mem[9_998:])
}

func TestAStaleSliceReachesNoLaterRegion(t *testing.T) {
	h := newHost(t)
	for _, size := range []int{1, 1 << 20, 5 << 20} {
		var stale [][]byte
		for range 10 {
			mr := must(h.pd.Alloc(size, verbs.LocalWrite))
			for _, mem := range stale {
				mem[0] = 1
			}
			require.Zero(t, mr.Bytes()[0])
			stale = append(stale, mr.Bytes())
			require.NoError(t, mr.Close())
		}
	}
}

func TestRegionsShareAFile(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has the files")
	}
	files, offsets := map[int]bool{}, map[uint64]bool{}
	h := newHost(t, func(table *driver.Table) {
		inner := table.RegisterMR
		table.RegisterMR = func(pd driver.Handle, config driver.MRConfig) (driver.MR, error) {
			files[config.FD] = true
			offsets[config.Offset] = true
			return inner(pd, config)
		}
	})
	for range 1000 {
		must(h.pd.Alloc(1, 0))
	}
	assert.Len(t, files, 1)
	assert.Len(t, offsets, 1001)
}

func TestBadRegionsAreNamed(t *testing.T) {
	h := newHost(t)
	page := h.mr.Bytes()
	refused(t, errOf(h.pd.Alloc(0, 0)), verbs.ErrInvalid, "at least 1 byte")
	refused(t, errOf(h.pd.RegisterAt(page, 4096, verbs.ZeroBased)), verbs.ErrInvalid, "has the iova 0")
	refused(t, errOf(h.pd.Alloc(math.MaxInt, 0)), verbs.ErrLimit, "the device allows")
	refused(t, errOf(h.pd.Alloc(1, verbs.RemoteWrite)), verbs.ErrInvalid, "needs LocalWrite")
	refused(t, errOf(h.pd.Alloc(1, 1<<30)), errors.ErrUnsupported, "0x40000000")
	refused(t, errOf(h.pd.RegisterAt(page, 1, 0)), verbs.ErrInvalid, "same offset in its page")
	refused(t, errOf(h.pd.RegisterAt(page, math.MaxUint64-4095, 0)), verbs.ErrInvalid, "wrap around")
	refused(t, errOf(h.pd.RegisterDMABuf(-1, 0, 1, 0, 0)), errors.ErrUnsupported, "DMABuf")
}

func TestTheDriverIsToldWhereTheMemoryIs(t *testing.T) {
	var got driver.MRConfig
	h := newHost(t, func(table *driver.Table) {
		inner := table.RegisterMR
		table.RegisterMR = func(pd driver.Handle, config driver.MRConfig) (driver.MR, error) {
			got = config
			return inner(pd, config)
		}
	})
	assert.Equal(t, []any{driver.MemoryShared, runtime.GOOS == "linux"}, []any{got.Kind, got.FD >= 0})
	require.Error(t, errOf(h.pd.RegisterDMABuf(7, 8, 9, 1<<20+8, verbs.RemoteRead)))
	assert.Equal(t, driver.MRConfig{Kind: driver.MemoryDMABuf, FD: 7, Offset: 8, Length: 9, IOVA: 1<<20 + 8, Access: verbs.RemoteRead}, got)

	a, _ := h.pair(verbs.QPConfig{})
	hidden := must(h.pd.RegisterAt(h.mr.Bytes()[16:], 16, everyRight))
	must(a.PostSend(verbs.SendWR{Inline: []byte("x"), Remote: verbs.RemoteBuffer{Addr: 20, RKey: hidden.RKey()}}))
	require.NoError(t, h.next().Err())
	assert.EqualValues(t, 'x', h.mr.Bytes()[20])
}

func TestSlicesStayInsideTheRegion(t *testing.T) {
	mr := newHost(t).mr
	assert.Equal(t, verbs.SGE{Addr: mr.Addr() + 4090, Length: 6, LKey: mr.LKey()}, mr.SliceOf(mr.Bytes()[4090:]))
	assert.Equal(t, verbs.RemoteBuffer{Addr: mr.Addr() + 12, Length: 2, RKey: mr.RKey()}, mr.Remote().Slice(8, 8).Slice(4, 2))
	bad := mr.SliceOf(make([]byte, 1))
	assert.Greater(t, bad.Length, uint32(1<<31))
	for _, c := range [][2]int{{-1, 1}, {0, -1}, {4096, 1}, {4097, 0}, {1, math.MaxInt}, {math.MaxInt, math.MaxInt}} {
		assert.Equal(t, bad, mr.Slice(c[0], c[1]), c)
		assert.Zero(t, mr.Remote().Slice(c[0], c[1]), c)
	}
}

// The runtime ends a process that loses a Pinner which still pins.
func TestAForgottenContextKeepsItsRegions(t *testing.T) {
	dev := must(registry.Open(t.Context(), "rxe:"))
	defer dev.Close()
	hca := must(verbs.Open(dev))
	must(must(hca.AllocPD()).Register(make([]byte, 64), 0))
	forgotten := weak.Make(hca)
	runtime.GC()
	runtime.GC()
	require.NotNil(t, forgotten.Value())
	assert.NoError(t, forgotten.Value().Close())
}
