package umad_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/verbena/verbena/drivers/umad"
	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/registry"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

// useSysfs makes a tree with a RoCE device, an InfiniBand one of two ports for
// which no verbs driver exists, a virtual function, and one that ib_umad does not serve.
func useSysfs(t *testing.T) string {
	t.Helper()
	root := t.TempDir()
	for path, text := range map[string]string{
		"infiniband/eth0/ports/1/link_layer": "Ethernet", "infiniband/eth0/ports/1/state": "4: ACTIVE",
		"infiniband/eth0/ports/1/gids/0": "fe80:0000:0000:0000:0a00:27ff:fe00:0001", "infiniband/eth0/ports/1/gid_attrs/types/0": "RoCE v2",
		"infiniband/eth0/ports/1/gids/1": "2001:0db8:0000:0000:0000:0000:0000:0002", "infiniband/eth0/ports/1/gid_attrs/types/1": "RoCE v2",
		"infiniband/qib0/ports/1/link_layer": "InfiniBand", "infiniband/qib0/ports/1/state": "1: DOWN",
		"infiniband/qib0/ports/1/gids/0":     "fe80:0000:0000:0000:0011:7500:0000:0001",
		"infiniband/qib0/ports/2/link_layer": "InfiniBand", "infiniband/qib0/ports/2/state": "4: ACTIVE",
		"infiniband/qib0/ports/2/gids/0": "fe80:0000:0000:0000:0011:7500:0000:0002", "infiniband/qib0/ports/2/lid": "0x1a",
		"infiniband/qib0/ports/2/lid_mask_count": "1", "infiniband/qib0/ports/2/sm_lid": "0x3", "infiniband/qib0/ports/2/sm_sl": "2",
		"infiniband/mlx5_1/ports/1/link_layer": "InfiniBand", "infiniband/mlx5_1/ports/1/state": "4: ACTIVE",
		"infiniband/mlx5_1/ports/1/cap_mask": "0xa751ec48", "infiniband_mad/umad1/ibdev": "mlx5_1", "infiniband_mad/umad1/port": "1",
		"infiniband/iwarp0/node_type": "4: RNIC",
		"infiniband_mad/abi_version":  "4",
		"infiniband_mad/umad0/ibdev":  "eth0", "infiniband_mad/umad0/port": "1",
		"infiniband_mad/umad9/ibdev": "qib0", "infiniband_mad/umad9/port": "1",
		"infiniband_mad/umad10/ibdev": "qib0", "infiniband_mad/umad10/port": "2",
		"infiniband_mad/issm3/ibdev": "qib0", "infiniband_mad/issm3/port": "3",
	} {
		path = filepath.Join(root, "class", path)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(text+"\n"), 0o600))
	}
	t.Setenv("SYSFS_PATH", root)
	t.Setenv("VERBENA_DEVICE", "")
	return root
}

func open(t *testing.T, name string) *registry.Device {
	t.Helper()
	dev, err := registry.Open(t.Context(), name)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, dev.Close()) })
	return dev
}

func TestNeverTheDefault(t *testing.T) {
	useSysfs(t)
	infos, err := registry.Devices(t.Context())
	require.NoError(t, err)
	assert.Len(t, infos, 3)
	for _, name := range []string{"", "hardware", "umad:absent", "umad:iwarp0"} {
		_, err = registry.Open(t.Context(), name)
		require.ErrorIs(t, err, registry.ErrNoDevice, name)
	}
	require.ErrorContains(t, err, "modprobe ib_umad")
}

func TestPortsFromSysfs(t *testing.T) {
	root := useSysfs(t)
	dev := open(t, "umad:")
	assert.Equal(t, "umad:qib0", dev.String(), "InfiniBand with subnet management comes first")
	ports, err := mad.QueryPorts(dev)
	require.NoError(t, err)
	require.Len(t, ports, 2)
	assert.Equal(t, mad.PortAttr{
		Number: 2, GUID: 0x0011750000000002, State: mad.PortActive, LinkLayer: mad.LinkInfiniBand,
		GID: mad.GID{0xfe, 0x80, 9: 0x11, 0x75, 15: 2}, LID: 26, LMC: 1, SMLID: 3, SMServiceLevel: 2,
	}, ports[1])

	ports, err = mad.QueryPorts(open(t, "eth0"))
	require.NoError(t, err)
	assert.Equal(t, "2001:db8::2", ports[0].GID.String())

	port, err := mad.Open(dev, 0, mad.Options{})
	require.NoError(t, err)
	defer port.Close()
	_, err = port.Bind(mad.ClassSubnet, 1)
	require.ErrorContains(t, err, `ABI version "4"`)

	require.NoError(t, os.RemoveAll(filepath.Join(root, "class", "infiniband_mad", "umad10")))
	_, err = port.Query()
	require.ErrorIs(t, err, mad.ErrRemoved)
	_, err = port.Bind(mad.ClassSubnet, 1)
	require.ErrorIs(t, err, mad.ErrRemoved)
}
