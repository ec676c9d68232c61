//go:build lab && linux

package pvrdma_test

import (
	"encoding/binary"
	"io"
	"net"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/lab"
)

var module = lab.SourceModule{Kernel: lab.Linux61, Dir: "drivers/infiniband/hw/vmw_pvrdma", Option: "CONFIG_INFINIBAND_VMWARE_PVRDMA"}

func TestMain(m *testing.M) {
	lab.Main(m, lab.Options{Kernels: []lab.Kernel{lab.Linux61}, Prepare: module.Prepare})
}

// The adapter of the guest. GID 0 is its link-local address, and GID 1 its IPv4 one.
const (
	adapter   = "vmw_pvrdma0"
	mac       = "52:54:00:00:00:77"
	linkLocal = "fe80::5054:ff:fe00:77"
	ipv4      = "198.51.100.2"
)

// boot starts a guest with QEMU's device, which is a second function of a vmxnet3
// adapter that leads nowhere.
func boot(t *testing.T) *lab.Guest {
	t.Helper()
	ko, err := module.File(t.Context())
	require.NoError(t, err)
	g := lab.Boot(t, lab.Config{
		Kernel: lab.Linux61, NoRxe: true, NoNIC: true, MemoryMiB: 512, Modules: []string{"vmxnet3"},
		QEMUEnv: []string{
			"LD_PRELOAD=" + lab.BuildC(t, "testdata/loopback.c", "-shared", "-fPIC"),
			"LOOPBACK_GIDS=" + linkLocal + ",::ffff:" + ipv4,
		},
		QEMUArgs: []string{
			"-machine", "q35,memory-backend=ram", "-object", "memory-backend-ram,id=ram,size=512M,share=on",
			"-netdev", "hubport,id=nowhere,hubid=0",
			"-device", "vmxnet3,netdev=nowhere,addr=10.0,multifunction=on,romfile=,mac=" + mac,
			"-chardev", "socket,id=mads,path=" + serveMux(t),
			"-device", "pvrdma,addr=10.1,ibdev=loopback,netdev=none,mad-chardev=mads",
		},
	})
	g.Sh(t, "ip address add "+ipv4+"/24 dev eth0; ip link set eth0 up; insmod "+ko)
	return g
}

// serveMux stands in for the daemon that QEMU tells of each GID, and agrees to
// everything. QEMU hangs without an answer. What the guest sends from QP 1 comes
// back to it.
func serveMux(t *testing.T) (path string) {
	t.Helper()
	const messageSize, response, errorOffset = 360, 1, 24
	const opOffset, opDatagram = 4, 2
	path = filepath.Join(t.TempDir(), "mux")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", path)
	require.NoError(t, err)
	done := make(chan struct{})
	t.Cleanup(func() { // after QEMU has ended
		_ = listener.Close()
		<-done
	})
	go func() {
		defer close(done)
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		for message := make([]byte, messageSize); err == nil; {
			if _, err = io.ReadFull(conn, message); err == nil {
				answer := slices.Clone(message)
				binary.NativeEndian.PutUint32(answer, response)
				binary.NativeEndian.PutUint32(answer[errorOffset:], 0)
				if binary.NativeEndian.Uint32(message[opOffset:]) == opDatagram {
					answer = append(answer, message...)
				}
				_, err = conn.Write(answer)
			}
		}
	}()
	return path
}
