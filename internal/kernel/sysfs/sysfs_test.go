package sysfs_test

import (
	"net/netip"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/internal/rig/sysfstest"
)

const port = sysfstest.Port

func devices(t *testing.T, tree sysfstest.Tree) []sysfs.Device {
	t.Helper()
	t.Setenv("SYSFS_PATH", sysfstest.Write(t, tree)+"/")
	found, err := sysfs.Devices(sysfs.Root())
	require.NoError(t, err)
	return found
}

func TestDiscovery(t *testing.T) {
	tree := sysfstest.RXE()
	tree["class/infiniband/mlx5_0/device/modalias"] = "pci:v000015B3d00001017sv000015B3sd00000007bc02sc07i00"
	tree["class/infiniband/siw0/parent"] = "eth0"
	tree["class/infiniband/siw0/node_type"] = "4: RNIC"
	found := devices(t, tree)
	require.Len(t, found, 3)
	mlx, rxe, siw := found[0], found[1], found[2]

	require.Equal(t, []bool{false, true, false}, []bool{mlx.IsRXE(), rxe.IsRXE(), siw.IsRXE()})
	vendor, device := mlx.PCI()
	require.Equal(t, [2]uint32{0x15b3, 0x1017}, [2]uint32{vendor, device})
	require.Empty(t, mlx.Uverbs)
	require.Equal(t, "/dev/infiniband/uverbs0", rxe.Node())
	require.Equal(t, uint64(0x505400fffe123456), rxe.GUID)
	require.Equal(t, [3]int{2, 231, 192}, [3]int{rxe.ABIVersion, int(rxe.Major), int(rxe.Minor)})
	require.Equal(t, []int{1}, rxe.Ports())
	require.Equal(t, 6, sysfs.CoreABIVersion(rxe.Root()))
}

func TestKernelWithoutRDMAHasNoDevices(t *testing.T) {
	require.Empty(t, devices(t, nil))
}

func TestUnreadableTreeIsAnError(t *testing.T) {
	root := sysfstest.Write(t, sysfstest.Tree{"class/infiniband": "not a directory"})
	_, err := sysfs.Devices(root)
	require.ErrorContains(t, err, filepath.Join(root, "class", "infiniband"))
}

func TestGIDTableWithHoles(t *testing.T) {
	tree := sysfstest.RXE()
	tree.Delete(port + "gid")
	tree[port+"gids/0"] = "0000:0000:0000:0000:0000:0000:0000:0000"
	tree[port+"gids/1/"] = ""
	tree[port+"gids/2"] = "0000:0000:0000:0000:0000:ffff:c000:0202"
	tree[port+"gid_attrs/types/2"] = "IB/RoCE v1"
	tree[port+"gids/10"] = "0000:0000:0000:0000:0000:ffff:c000:0202"
	tree[port+"gid_attrs/types/10"] = "RoCE v2"
	tree[port+"gid_attrs/ndevs/10"] = "net1"
	gid := netip.MustParseAddr("192.0.2.2").As16()
	require.Equal(t, []sysfs.GID{{Index: 2, GID: gid}, {Index: 10, GID: gid, RoCEv2: true, Netdev: "net1"}}, devices(t, tree)[0].GIDs(1))
}

func TestInfiniBandEntryWithoutGUIDIsAHole(t *testing.T) {
	tree := sysfstest.RXE()
	tree[port+"link_layer"] = "InfiniBand"
	tree[port+"gids/1"] = "fe80:0000:0000:0000:0000:0000:0000:0000"
	require.Len(t, devices(t, tree)[0].GIDs(1), 1)
}

func TestCountersAndPKeys(t *testing.T) {
	tree := sysfstest.RXE()
	tree[port+"counters/port_rcv_data"] = "18446744073709551615"
	tree[port+"counters/symbol_error"] = "N/A (no PMA)"
	tree[port+"hw_counters/sent_pkts"] = "7"
	tree[port+"hw_counters/lifespan"] = "10"
	d := devices(t, tree)[0]
	require.Equal(t, map[string]uint64{"port_rcv_data": 1<<64 - 1, "sent_pkts": 7}, d.Counters(1))
	pkey, err := d.PKey(1, 0)
	require.NoError(t, err)
	require.Equal(t, uint16(0xffff), pkey)
	_, err = d.PKey(1, 1)
	require.Error(t, err)
}

func FuzzAttributes(f *testing.F) {
	for _, text := range []string{"", "231:192", "4: ACTIVE", "pci:v000015B3d", "fe80:0000:0000:0000:0000:0000:0000:0001"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		tree := sysfstest.RXE()
		for name := range tree {
			tree[name] = text
		}
		found := devices(t, tree)
		require.Len(t, found, 1)
		found[0].IsMLX5()
		found[0].Counters(1)
		for _, gid := range found[0].GIDs(1) {
			require.NotZero(t, gid.GID)
		}
	})
}
