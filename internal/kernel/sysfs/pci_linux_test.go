package sysfs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLocation(t *testing.T) {
	for name, c := range map[string]struct {
		parent, numaFile, address string
		node                      int
	}{
		"behind a bridge": {"pci0000:3a/0000:3a:00.0/0000:3b:00.1", "1\n", "0000:3b:00.1", 1},
		"a subfunction":   {"pci0000:3a/0000:3b:00.1/mlx5_core.sf.2", "0\n", "0000:3b:00.1", 0},
		"without NUMA":    {"pci0000:3a/0000:3b:00.1", "", "0000:3b:00.1", -1},
		"on no bus":       {"virtual/net/eth0", "", "", -1},
	} {
		root := t.TempDir()
		parent := filepath.Join(root, c.parent)
		require.NoError(t, os.MkdirAll(parent, 0o750))
		require.NoError(t, os.Symlink(parent, filepath.Join(root, "device")))
		if c.numaFile != "" {
			function, _, _ := strings.Cut(parent, "/mlx5_core")
			require.NoError(t, os.WriteFile(filepath.Join(function, "numa_node"), []byte(c.numaFile), 0o600))
		}
		address, node := Device{Path: root}.Location()
		require.Equal(t, c.address, address, name)
		require.Equal(t, c.node, node, name)
	}
}
