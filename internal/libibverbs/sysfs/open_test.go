//go:build linux

package sysfs

import (
	"io"
	"net/netip"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/verbs"
)

const port1 = "/sys/class/infiniband/dev0/ports/1/"

func sample(port *verbs.PortAttr) *Device {
	gid := verbs.GID(netip.MustParseAddr("::ffff:192.0.2.1").As16())
	return &Device{
		Name: "dev0",
		Attr: verbs.DeviceAttr{NodeGUID: 0x0102030405060708, Ports: 1},
		Port: func(uint8) (verbs.PortAttr, error) { return *port, nil },
		GIDs: func(uint8) ([]verbs.GIDEntry, error) {
			return []verbs.GIDEntry{{Index: 1, GID: gid, Type: verbs.GIDRoCEv2, Netdev: "eth0"}}, nil
		},
		PKey:     func(uint8, int) (uint16, error) { return 0xffff, nil },
		Counters: func(uint8) (verbs.Counters, error) { return verbs.Counters{"tx_bytes": 400}, nil },
	}
}

func read(t *testing.T, device *Device, name string) string {
	t.Helper()
	fd, err := Open(device, name, unix.O_RDONLY|unix.O_CLOEXEC)
	require.NoError(t, err, name)
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	contents, err := io.ReadAll(file)
	require.NoError(t, err)
	return string(contents)
}

func TestFilesHaveTheKernelsFormats(t *testing.T) {
	device := sample(&verbs.PortAttr{
		State: verbs.PortActive, PhysicalState: verbs.PhysicalLinkUp, LinkLayer: verbs.LinkEthernet,
		Width: verbs.Width4X, Speed: verbs.SpeedEDR, GIDTableLen: 2, PKeyTableLen: 1,
	})
	for name, want := range map[string]string{
		"/sys/class/infiniband":                   "d .\nd ..\nd dev0",
		"/sys/class/infiniband//dev0/./node_guid": "0102:0304:0506:0708",
		"/sys/class/infiniband/dev0/device/net/":  "d .\nd ..\nd eth0",
		"/sys/class/misc/rdma_cm/abi_version":     "4",
		"/dev/infiniband":                         "d .\nd ..\nc rdma_cm\nc uverbs0",
		port1 + "state":                           "4: ACTIVE",
		port1 + "phys_state":                      "5: LinkUp",
		port1 + "rate":                            "100 Gb/sec (4X EDR)",
		port1 + "link_layer":                      "Ethernet",
		port1 + "gids":                            "d .\nd ..\n- 0\n- 1",
		port1 + "gids/0":                          "0000:0000:0000:0000:0000:0000:0000:0000",
		port1 + "gids/1":                          "0000:0000:0000:0000:0000:ffff:c000:0201",
		port1 + "gid_attrs/types/1":               "RoCE v2",
		port1 + "gid_attrs/ndevs/1":               "eth0",
		port1 + "pkeys/0":                         "0xffff",
		port1 + "counters/port_xmit_data":         "100",
		port1 + "hw_counters/tx_bytes":            "400",
	} {
		assert.Equal(t, want+"\n", read(t, device, name), name)
	}
}

func TestAFileIsCurrentWhenOpened(t *testing.T) {
	port := verbs.PortAttr{State: verbs.PortActive}
	device := sample(&port)
	assert.Equal(t, "4: ACTIVE\n", read(t, device, port1+"state"))
	port.State = verbs.PortDown
	assert.Equal(t, "1: DOWN\n", read(t, device, port1+"state"))
}

func TestOpenFailsAsTheKernelDoes(t *testing.T) {
	device := sample(&verbs.PortAttr{GIDTableLen: 2})
	for _, c := range []struct {
		name  string
		flags int
		want  error
	}{
		{"/sys/class/infiniband/other", unix.O_RDONLY, unix.ENOENT},
		{port1 + "gids/2", unix.O_RDONLY, unix.ENOENT},
		{port1 + "gid_attrs/types/0", unix.O_RDONLY, unix.EINVAL},
		{port1 + "state/more", unix.O_RDONLY, unix.ENOTDIR},
		{port1 + "state/", unix.O_RDONLY, unix.ENOTDIR},
		{port1 + "state", unix.O_DIRECTORY, unix.ENOTDIR},
		{port1 + "state", unix.O_WRONLY, unix.EACCES},
		{port1, unix.O_RDWR, unix.EISDIR},
	} {
		_, err := Open(device, c.name, c.flags)
		assert.ErrorIs(t, err, c.want, c.name)
	}
}
