//go:build guest && linux

package guest

import (
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"weak"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

func TestNativeDriverIsChosen(t *testing.T) {
	for _, name := range []string{"", "hardware", "rxe0"} {
		dev := must(registry.Open(patient(t), name))(t)
		require.Equal(t, "rxe:rxe0", dev.String())
		require.NoError(t, dev.Close())
	}
}

func TestDriversDescribeTheDeviceAlike(t *testing.T) {
	native, c := open(t, "rxe:rxe0"), open(t, "ibverbs:rxe0")
	want, got := must(c.QueryDevice())(t), must(native.QueryDevice())(t)
	// Newer kernels can reregister, but libibverbs' provider has no such call.
	require.Zero(t, want.Features&verbs.FeatureReregister)
	got.Features &^= verbs.FeatureReregister
	require.Equal(t, want, got)
	require.Equal(t, must(c.QueryPort(1))(t), must(native.QueryPort(1))(t))
	require.Equal(t, must(c.QueryGIDs(1))(t), must(native.QueryGIDs(1))(t))
	require.Equal(t, uint16(0xffff), must(native.QueryPKey(1, 0))(t))
	require.Contains(t, must(native.QueryCounters(1))(t), "sent_pkts")
}

func TestIndexIsTheKernels(t *testing.T) {
	name, _ := spareDevice(t)
	for _, d := range must(sysfs.Devices(sysfs.Root()))(t) {
		index, ok := d.Index()
		require.True(t, ok)
		require.Equal(t, d.Name == name, index > 0)
		sh(t, "rdma dev show "+d.Name+" | grep -q '^"+strconv.Itoa(int(index))+": '")
	}
}

// Each driver's requests and completions are read by the other's, which a
// mistake in byte order or layout would not survive.
func TestDriversTalkToEachOther(t *testing.T) {
	for _, names := range [][2]string{{"rxe:rxe0", "ibverbs:rxe0"}, {"ibverbs:rxe0", "rxe:rxe0"}} {
		t.Run(names[0], func(t *testing.T) {
			a, b := newPair(t, names[0], names[1])
			mine, theirs := a.mr.Bytes(), b.mr.Bytes()
			expect := func() { must(b.qp.PostRecv(verbs.RecvWR{ID: 7, SGL: b.sgl(100, 4000)}))(t) }

			expect()
			a.do(t, verbs.SendWR{Op: verbs.OpSendImm, Imm: 0x01020304, Inline: []byte("inline")})
			wc := b.next(t)
			require.Equal(t, verbs.WC{ID: 7, Op: verbs.WCRecv, Flags: verbs.WCWithImm, Imm: 0x01020304, Len: 6, QPN: b.qp.Num()}, wc)
			require.Equal(t, "inline", string(theirs[100:106]))

			copy(mine, strings.Repeat("0123456789", 300))
			a.do(t, verbs.SendWR{Op: verbs.OpWrite, SGL: append(a.sgl(0, 5), a.sgl(5, 2995)...), Remote: b.mr.Remote()})
			a.do(t, verbs.SendWR{Op: verbs.OpRead, SGL: a.sgl(4096, 3000), Remote: b.mr.Remote()})
			require.Equal(t, mine[:3000], theirs[:3000])
			require.Equal(t, mine[:3000], mine[4096:][:3000])

			binary.NativeEndian.PutUint64(theirs, 40)
			a.do(t, verbs.SendWR{Op: verbs.OpFetchAdd, Operand: 2, SGL: a.sgl(0, 8), Remote: b.mr.Remote()})
			a.do(t, verbs.SendWR{Op: verbs.OpCompareSwap, Compare: 42, Operand: 1 << 40, SGL: a.sgl(0, 8), Remote: b.mr.Remote()})
			require.Equal(t, [2]uint64{42, 1 << 40}, [2]uint64{binary.NativeEndian.Uint64(mine), binary.NativeEndian.Uint64(theirs)})
		})
	}
}

func TestAtomicWriteWhereTheKernelHasIt(t *testing.T) {
	eachDriver(t, func(t *testing.T, prefix string) {
		a, b := newPair(t, prefix+"rxe0", "ibverbs:rxe0")
		wr := verbs.SendWR{Op: verbs.OpAtomicWrite, Remote: b.mr.Remote().Slice(8, 8), Operand: 0x0102030405060708}
		if strings.HasPrefix(string(must(os.ReadFile("/proc/sys/kernel/osrelease"))(t)), "6.1.") {
			_, err := a.qp.PostSend(wr)
			require.ErrorIs(t, err, errors.ErrUnsupported)
			return
		}
		// libibverbs takes it through other calls than the requests around it.
		write := verbs.SendWR{Op: verbs.OpWrite, Flags: verbs.Unsignaled, Inline: []byte("overwritten"), Remote: b.mr.Remote().Slice(4, 11)}
		must(a.qp.PostSend(write, wr, verbs.SendWR{Op: verbs.OpWrite}))(t)
		require.Equal(t, verbs.WCAtomicWrite, a.next(t).Op)
		require.Equal(t, verbs.WCWrite, a.next(t).Op)
		require.Equal(t, binary.NativeEndian.AppendUint64([]byte("over"), wr.Operand), b.mr.Bytes()[4:16])

		require.NoError(t, a.qp.Modify(verbs.QPAttr{State: verbs.StateSQD}, verbs.AttrState))
		n, err := a.qp.PostSend(slices.Repeat([]verbs.SendWR{wr}, a.qp.Cap().SendDepth+1)...)
		require.ErrorIs(t, err, verbs.ErrQueueFull)
		require.Equal(t, a.qp.Cap().SendDepth, n)
	})
}

func TestWindowsAreNotOffered(t *testing.T) {
	eachDriver(t, func(t *testing.T, prefix string) {
		hca := open(t, prefix+"rxe0")
		attr := must(hca.QueryDevice())(t)
		require.Zero(t, attr.MaxMW)
		require.Zero(t, attr.Caps&(verbs.DeviceMemoryWindow|verbs.DeviceMemoryWindowType2A|verbs.DeviceMemoryWindowType2B))
		require.False(t, attr.Opcodes.Has(verbs.OpBindMW))
		pd := must(hca.AllocPD())(t)
		for _, kind := range []verbs.MWType{verbs.MWType1, verbs.MWType2} {
			_, err := pd.AllocMW(kind)
			require.ErrorIs(t, err, errors.ErrUnsupported)
			require.ErrorContains(t, err, "would open its whole region")
		}
	})
}

func TestDroppedSliceStaysValid(t *testing.T) {
	eachDriver(t, func(t *testing.T, prefix string) {
		a, b := newPair(t, prefix+"rxe0", prefix+"rxe0")
		// Neither the slice nor its region is kept, and the kernel has only a number.
		buf := new([5000]byte)
		memory := weak.Make(buf)
		remote := must(b.pd.Register(buf[:], allAccess))(t).Remote()
		runtime.GC()
		runtime.GC()
		require.NotNil(t, memory.Value())
		sh(t, "true") // a child process must not take the pages away either
		a.do(t, verbs.SendWR{Op: verbs.OpWrite, Inline: []byte("kept"), Remote: remote})
		require.Equal(t, "kept", string(memory.Value()[:4]))
	})
}

func TestClosingLeavesNothingBehind(t *testing.T) {
	eachDriver(t, func(t *testing.T, prefix string) {
		t.Run("once, for what the runtime opens", func(t *testing.T) { newPair(t, prefix+"rxe0", prefix+"rxe0") })
		before := descriptors(t)
		t.Run("again", func(t *testing.T) {
			a, _ := newPair(t, prefix+"rxe0", prefix+"rxe0")
			must(a.pd.CreateSRQ(verbs.SRQConfig{Depth: 4}))(t)
			require.Contains(t, string(must(os.ReadFile("/proc/self/maps"))(t)), "uverbs")
		})
		require.Equal(t, before, descriptors(t))
		require.NotContains(t, string(must(os.ReadFile("/proc/self/maps"))(t)), "uverbs")
	})
}

// From here on the kernel refuses write() on descriptors that were open before,
// which is how libibverbs rings this device's doorbell.
func TestSendAfterChangeOfCredentials(t *testing.T) {
	a, b := newPair(t, "rxe:rxe0", "rxe:rxe0")
	require.NoError(t, syscall.Setgid(os.Getgid()))
	a.do(t, verbs.SendWR{Op: verbs.OpWrite, Inline: []byte("still"), Remote: b.mr.Remote()})
	require.Equal(t, "still", string(b.mr.Bytes()[:5]))
}
