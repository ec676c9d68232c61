package ucma

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/sysfs"
)

func TestWhichDevicesOfferCM(t *testing.T) {
	for name, c := range map[string]struct {
		nodeType        string
		module, offered bool
	}{
		"an adapter":  {"1: CA", true, true},
		"no rdma_ucm": {"1: CA", false, false},
		"iWARP":       {"4: RNIC", true, true},
		"EFA":         {"7: unspecified", true, false},
	} {
		root := t.TempDir()
		dir := filepath.Join(root, "class", "infiniband", "nic0")
		require.NoError(t, os.MkdirAll(dir, 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "node_type"), []byte(c.nodeType+"\n"), 0o644))
		if c.module {
			require.NoError(t, os.MkdirAll(filepath.Join(root, "class", "misc", "rdma_cm"), 0o755))
		}
		devices, err := sysfs.Devices(root)
		require.NoError(t, err)
		require.Len(t, devices, 1)
		_, offered := Offer(devices[0], nil)
		assert.Equal(t, c.offered, offered, name)
	}
}

func TestAKernelDeviceRefusesLoopback(t *testing.T) {
	for _, address := range []string{"127.0.0.1:1", "[::1]:1"} {
		_, err := new(device).listen(driver.ListenConfig{Local: netip.MustParseAddrPort(address), Protocol: driver.ProtocolTCP, Backlog: 1})
		assert.ErrorIs(t, err, driver.ErrNoRoute, address)
	}
}

// A request that has not been accepted gets no event of the removal.
func TestACommandOnAnIDWithoutItsDeviceIsRemoval(t *testing.T) {
	for _, errno := range []unix.Errno{unix.ENXIO, unix.EIO} {
		assert.ErrorIs(t, explain("accept", errno), iface.ErrRemoved, errno)
	}
}
