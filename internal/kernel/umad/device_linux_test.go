package umad

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/mad/driver"
)

// The capability masks of an ordinary port, of one with planes or a virtual function, and
// of a plane.
const ordinary, smDisabled, plane = "0xa751e848", "0xa751ec48", "0xa750e848"

// fakeHost is a sysfs tree. No file of a real device is opened for it.
type fakeHost struct {
	t     *testing.T
	root  string
	files int
}

func newFakeHost(t *testing.T) *fakeHost {
	h := &fakeHost{t: t, root: t.TempDir()}
	h.write("infiniband_mad/abi_version", "5")
	return h
}

func (h *fakeHost) write(path, text string) {
	path = filepath.Join(h.root, "class", path)
	require.NoError(h.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(h.t, os.WriteFile(path, []byte(text+"\n"), 0o600))
}

// addPort adds a port, with the next umad file.
func (h *fakeHost) addPort(name string, port int, guid, capabilities, state string, pkeys ...string) {
	dir := fmt.Sprintf("infiniband/%s/ports/%d/", name, port)
	h.write(dir+"link_layer", "InfiniBand")
	h.write(dir+"gids/0", "fe80::"+guid)
	h.write(dir+"cap_mask", capabilities)
	h.write(dir+"state", state)
	for i, pkey := range pkeys {
		h.write(fmt.Sprint(dir, "pkeys/", i), pkey)
	}
	h.write(fmt.Sprintf("infiniband_mad/umad%d/ibdev", h.files), name)
	h.write(fmt.Sprintf("infiniband_mad/umad%d/port", h.files), fmt.Sprint(port))
	h.files++
}

func (h *fakeHost) device(name string) *device {
	all, err := sysfs.Devices(h.root)
	require.NoError(h.t, err)
	dev := all[slices.IndexFunc(all, func(d sysfs.Device) bool { return d.Name == name })]
	return newDevice(dev, func(d *device, _ string, want driver.BindConfig) (*binding, error) {
		file, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
		h.t.Cleanup(func() { _ = file.Close() }) // unless the device has done so
		return &binding{dev: d, port: want.Port, file: file}, err
	})
}

// fileFor returns the umad file that a class is bound on.
func fileFor(t *testing.T, d *device, port, class uint8) string {
	t.Helper()
	handle, err := d.bind(driver.BindConfig{Port: port, Class: class})
	require.NoError(t, err)
	b := handle.(*binding)
	return b.dev.files[b.port]
}

func TestEachClassGoesToTheDeviceThatHasItsQP(t *testing.T) {
	h := newFakeHost(t)
	h.addPort("mlx5_0", 1, "a", smDisabled, "4: ACTIVE", "0x8001", "0xffff") // umad0
	h.addPort("mlx5_1", 1, "b", smDisabled, "4: ACTIVE")                     // umad1
	h.addPort("mlx5_2", 1, "c", ordinary, "4: ACTIVE")                       // umad2
	first := h.device("mlx5_0")
	assert.Equal(t, "umad0", fileFor(t, first, 1, classSubnet), "it has no SMI device yet")
	assert.False(t, ReachesSubnetManagement(first.Device, 1))

	h.addPort("smi0", 1, "b", plane, "2: INIT")   // umad3
	h.addPort("smi1", 1, "a", plane, "1: DOWN")   // umad4
	h.addPort("smi1", 2, "a", plane, "4: ACTIVE") // umad5
	h.addPort("smi1", 3, "a", plane, "4: ACTIVE") // umad6
	assert.Equal(t, "umad5", fileFor(t, first, 1, classSubnet), "the first plane that is up")
	assert.True(t, ReachesSubnetManagement(first.Device, 1))
	for _, c := range []struct {
		name     string
		port     uint8
		qp0, qp1 string
	}{
		{"mlx5_0", 1, "umad5", "umad0"},
		{"mlx5_1", 1, "umad3", "umad1"},
		{"mlx5_2", 1, "umad2", "umad2"},
		{"smi1", 1, "umad4", "umad0"},
		{"smi1", 3, "umad6", "umad0"},
	} {
		assert.Equal(t, c.qp0, fileFor(t, h.device(c.name), c.port, classSubnet), c)
		assert.Equal(t, c.qp1, fileFor(t, h.device(c.name), c.port, classPerformance), c)
	}
	assert.EqualValues(t, 1, h.device("smi1").port(3).SMPKeyIndex, "that of the device with QP1")
}

func TestPortsWithoutAGUIDAreNoPair(t *testing.T) {
	h := newFakeHost(t)
	h.addPort("mlx5_0", 1, "0", smDisabled, "1: DOWN")
	h.addPort("mlx5_1", 1, "0", ordinary, "1: DOWN")
	assert.Equal(t, "umad0", fileFor(t, h.device("mlx5_0"), 1, classSubnet))
}

func TestTheDefaultPartitionIsFound(t *testing.T) {
	for want, pkeys := range [][]string{{"0x8001", "0x0000"}, {"0x8001", "0x7fff", "0x0000"}, {"0x7fff", "0x0000", "0xffff"}} {
		h := newFakeHost(t)
		h.addPort("mlx5_0", 1, "a", ordinary, "4: ACTIVE", pkeys...)
		assert.EqualValues(t, want, h.device("mlx5_0").port(1).SMPKeyIndex)
	}
}

// How the kernel is asked is tested in the lab.
func TestAPortThatRequiresAGRH(t *testing.T) {
	h := newFakeHost(t)
	h.addPort("mlx5_0", 1, "a", smDisabled, "4: ACTIVE")
	d := h.device("mlx5_0")
	d.grhRequired.Store(uint8(1), true)
	assert.True(t, d.port(1).GRHRequired)

	_, err := d.bind(driver.BindConfig{Port: 1, Class: classSubnet})
	require.ErrorIs(t, err, errors.ErrUnsupported)
	handle, err := d.bind(driver.BindConfig{Port: 1, Class: classPerformance})
	require.NoError(t, err)
	b := handle.(*binding)
	require.ErrorContains(t, b.address(new(header), driver.Address{LID: 3}), "needs a GID beside its LID")

	var m message
	addr := driver.Address{LID: 3, GID: gid("fe80::200:0:0:2"), HopLimit: 1, QPN: 1}
	require.NoError(t, b.address(&m.header, addr))
	assert.Equal(t, slices.Concat([]byte{0, 3, 0, 0, 1, 0, 1, 0}, addr.GID[:]), m.bytes(0)[28:52])
	addr.HasGIDIndex = true
	assert.Equal(t, addr, m.packet(0).Addr, "a reply has the GRH too")
}
