package sysfs_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/kernel/sysfs"
)

func TestWhichDevicesAreMLX5(t *testing.T) {
	for name, c := range map[string]struct {
		modalias, kernelDriver string
		want                   bool
	}{
		"ConnectX-5":        {"pci:v000015B3d00001017sv0", "", true},
		"BlueField-3":       {"pci:v000015B3d0000A2DCsv0", "", true},
		"a subfunction":     {"auxiliary:mlx5_core.sf", "mlx5_core.sf", true},
		"a future card":     {"pci:v000015B3d00002101sv0", "mlx5_core", true},
		"ConnectX-3":        {"pci:v000015B3d00001003sv0", "mlx4_core", false},
		"the same, unnamed": {"pci:v000015B3d00001003sv0", "", false},
		"another vendor":    {"pci:v00008086d00001017sv0", "", false},
	} {
		dev := sysfs.Device{Path: t.TempDir(), Modalias: c.modalias}
		if c.kernelDriver != "" {
			require.NoError(t, os.Mkdir(filepath.Join(dev.Path, "device"), 0o700))
			require.NoError(t, os.Symlink("../drivers/"+c.kernelDriver, filepath.Join(dev.Path, "device", "driver")))
		}
		require.Equal(t, c.want, dev.IsMLX5(), name)
	}
}
