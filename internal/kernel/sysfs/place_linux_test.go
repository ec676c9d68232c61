package sysfs_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/internal/rig/sysfstest"
)

func TestPlace(t *testing.T) {
	const bridge = "devices/pci0000:3a/0000:3a:00.0/"
	for parent, want := range map[string]struct {
		address string
		node    int
	}{
		bridge + "0000:3b:00.1":                {"0000:3b:00.1", 1},
		bridge + "0000:3b:00.1/mlx5_core.sf.2": {"0000:3b:00.1", 1},
		bridge + "10000:01:00.0":               {"10000:01:00.0", -1},
		"devices/platform/HISI00D1:00":         {"", -1},
		"":                                     {"", -1},
	} {
		tree := sysfstest.RXE()
		tree[bridge+"numa_node"] = "0"
		tree[bridge+"0000:3b:00.1/numa_node"] = "1"
		tree[parent+"/"] = ""
		root := sysfstest.Write(t, tree)
		if parent != "" {
			require.NoError(t, os.Symlink(filepath.Join(root, parent), filepath.Join(root, "class/infiniband/rxe0/device")))
		}
		devices, err := sysfs.Devices(root)
		require.NoError(t, err)
		address, node := devices[0].Place()
		assert.Equal(t, want.address, address, parent)
		assert.Equal(t, want.node, node, parent)
	}
}
