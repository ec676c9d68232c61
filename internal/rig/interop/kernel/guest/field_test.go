//go:build guest && linux

package guest

import (
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

// awaitGID waits for the kernel, which updates its tables in the background.
func awaitGID(t *testing.T, device, addr string, present bool) {
	t.Helper()
	require.Eventually(t, func() bool {
		devices, _ := sysfs.Devices(sysfs.Root())
		return slices.ContainsFunc(devices, func(d sysfs.Device) bool {
			for index := range 8 {
				gid, _ := netip.ParseAddr(d.PortAttr(1, "gids/"+string(rune('0'+index))))
				if d.Name == device && gid.Unmap().String() == addr {
					return true
				}
			}
			return false
		}) == present
	}, time.Minute, 20*time.Millisecond)
}

func TestGIDTableWithHolesAndANeighbour(t *testing.T) {
	device, netdev := spareDevice(t)
	// Index 1 becomes a hole, 2 is another container's, and 3 is ours.
	t.Cleanup(func() { sh(t, "ip netns delete neighbour") })
	sh(t, `ip netns add neighbour; ip link add mv link `+netdev+` type macvlan; ip link set mv addrgenmode none netns neighbour
		ip -n neighbour link set mv addrgenmode none; ip -n neighbour address add 203.0.113.9/24 dev mv; ip -n neighbour link set mv up`)
	awaitGID(t, device, "203.0.113.9", true)
	sh(t, "ip address add 203.0.113.1/24 dev "+netdev)
	awaitGID(t, device, "203.0.113.1", true)
	sh(t, "ip address delete 198.51.100.1/24 dev "+netdev)
	awaitGID(t, device, "198.51.100.1", false)
	_, err := os.ReadFile("/sys/class/infiniband/" + device + "/ports/1/gid_attrs/types/1")
	require.ErrorIs(t, err, unix.EINVAL, "the scenario needs an entry that fails to read")

	eachDriver(t, func(t *testing.T, prefix string) {
		a, b := newPair(t, prefix+device, prefix+device)
		ours := driver.GIDFromAddr(netip.MustParseAddr("203.0.113.1"))
		gids := must(a.hca.QueryGIDs(1))(t)
		require.Len(t, gids, 2)
		require.True(t, gids[0].GID.Addr().IsLinkLocalUnicast())
		require.Greater(t, gids[1].Index, 2)
		require.Equal(t, verbs.GIDEntry{Index: gids[1].Index, GID: ours, Type: verbs.GIDRoCEv2, Netdev: netdev}, gids[1])
		require.Equal(t, ours, a.qp.Endpoint().GID)
		a.do(t, verbs.SendWR{Op: verbs.OpWrite, Inline: []byte("routed"), Remote: b.mr.Remote()})
		require.Equal(t, "routed", string(b.mr.Bytes()[:6]))
	})
}

func TestResetQPsFollowTheirGIDToANewIndex(t *testing.T) {
	eachDriver(t, func(t *testing.T, prefix string) {
		device, netdev := spareDevice(t)
		awaitGID(t, device, "198.51.100.1", true)
		a, b := newPair(t, prefix+device, prefix+device)
		before := must(a.qp.Query())(t).Path
		sh(t, "ip address delete 198.51.100.1/24 dev "+netdev)
		awaitGID(t, device, "198.51.100.1", false)
		for _, addr := range []string{"203.0.113.1", "198.51.100.1"} {
			sh(t, "ip address add "+addr+"/24 dev "+netdev)
			awaitGID(t, device, addr, true)
		}

		for _, e := range []*end{a, b} {
			require.NoError(t, e.qp.Modify(verbs.QPAttr{State: verbs.StateReset}, verbs.AttrState))
		}
		connect(t, a, b)
		after := must(a.qp.Query())(t).Path
		require.Equal(t, before.GID, after.GID)
		require.NotEqual(t, before.GIDIndex, after.GIDIndex)
		a.do(t, verbs.SendWR{Op: verbs.OpWrite, Inline: []byte("moved"), Remote: b.mr.Remote()})
		require.Equal(t, "moved", string(b.mr.Bytes()[:5]))
	})
}

func TestAHsFollowTheirGIDToANewIndex(t *testing.T) {
	eachDriver(t, func(t *testing.T, prefix string) {
		device, netdev := spareDevice(t)
		awaitGID(t, device, "198.51.100.1", true)
		a, b := newEnd(t, prefix+device, verbs.UD), newEnd(t, prefix+device, verbs.UD)
		ah := must(a.pd.CreateAH(a.qp.PathTo(b.qp.Endpoint())))(t)
		before := ah.Attr().GIDIndex
		sh(t, "ip address delete 198.51.100.1/24 dev "+netdev)
		awaitGID(t, device, "198.51.100.1", false)
		sh(t, "ip address add 198.51.100.1/24 dev "+netdev)

		// The handle itself holds the old entry, so the address cannot return there.
		require.Eventually(t, func() bool { return ah.Attr().GIDIndex != before }, time.Minute, 20*time.Millisecond)
		must(b.qp.PostRecv(verbs.RecvWR{SGL: b.sgl(0, 100)}))(t)
		a.do(t, verbs.SendWR{Op: verbs.OpSend, Inline: []byte("moved"), AH: ah, RemoteQPN: b.qp.Num(), QKey: verbs.DefaultQKey})
		require.Equal(t, "moved", string(b.mr.Bytes()[verbs.GRHLen:b.next(t).Len]))
	})
}

// TestPlainUserWithLowMemlock is run without privilege, since root is exempt.
func TestPlainUserWithLowMemlock(t *testing.T) {
	eachDriver(t, func(t *testing.T, prefix string) {
		pd := must(open(t, prefix+"rxe0").AllocPD())(t)
		limit := func(bytes uint64) {
			require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: bytes, Max: 1 << 30}))
		}
		limit(64 << 10)
		must(pd.Alloc(16<<10, verbs.LocalWrite))(t)
		_, err := pd.Alloc(1<<20, verbs.LocalWrite)
		require.ErrorIs(t, err, verbs.ErrLimit)
		require.ErrorIs(t, err, unix.ENOMEM)
		for _, want := range []string{"pinning 1048576 bytes", "RLIMIT_MEMLOCK, which is 65536 bytes", "16384 bytes (16 KiB) in use", "ulimit -l"} {
			require.ErrorContains(t, err, want)
		}

		limit(0)
		_, err = pd.Register(make([]byte, 100), verbs.LocalWrite)
		require.ErrorIs(t, err, verbs.ErrLimit)
		require.ErrorIs(t, err, unix.EPERM)
		require.ErrorContains(t, err, "pinning 100 bytes would pass RLIMIT_MEMLOCK, which is 0 bytes")
	})
}
