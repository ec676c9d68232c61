package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/kernel/uverbs/memlock"
)

// checkModules goes by what a module puts in sysfs, so that one built into the kernel counts.
func (e *examination) checkModules() {
	switch version := sysfs.CoreABIVersion(e.Sysfs); version {
	case abi.Version:
		e.ok("module", "ib_uverbs", "loaded, ABI version %d", version)
	case 0:
		e.add(Fail, "module", "ib_uverbs", "not loaded, so programs can use no kernel device", "run `modprobe ib_uverbs`")
	default:
		e.add(Fail, "module", "ib_uverbs", fmt.Sprintf("ABI version %d, and %d is needed", version, abi.Version), "boot Linux 5.16 or later")
	}
	if e.checkModule("rdma_ucm", "class/misc/rdma_cm", "connecting by IP address") {
		e.hasCM = e.checkNode("/dev/infiniband/rdma_cm", Warn)
	}
	e.checkModule("ib_umad", "class/infiniband_mad", "management datagrams and `verbena fabric`")
}

func (e *examination) checkModule(module, evidence, use string) bool {
	if _, err := os.Stat(filepath.Join(e.Sysfs, evidence)); err != nil {
		e.add(Warn, "module", module, "not loaded; it is needed for "+use, "run `modprobe "+module+"`")
		return false
	}
	e.ok("module", module, "loaded")
	return true
}

// checkNode reports whether this process can open the node.
func (e *examination) checkNode(path string, severity Status) bool {
	switch err := e.TryNode(path); {
	case err == nil:
		e.ok("node", path, "this user can open it")
		return true
	case errors.Is(err, fs.ErrNotExist):
		e.add(severity, "node", path, "does not exist", "in a container, pass it in (`--device "+path+"`); on a host, mount devtmpfs or start udev")
	case errors.Is(err, syscall.EACCES):
		e.add(severity, "node", path, "this user may not read and write it", "run `chmod 666 "+path+"`, as the udev rules of the rdma-core package do")
	case errors.Is(err, syscall.EPERM):
		e.add(severity, "node", path, "the control group or the network namespace denies access", "start the container with `--device "+path+"`, and check `rdma system show`")
	default:
		e.add(severity, "node", path, err.Error(), "the node may be left from a device that is gone: make it again, or restart the container")
	}
	return false
}

// lowMemlock is the limit below which ordinary buffer pools do not fit.
const lowMemlock = 1 << 30

func (e *examination) checkMemlock() {
	const subject = "RLIMIT_MEMLOCK"
	switch state, err := memlock.Read(e.Proc); {
	case err != nil:
		e.add(Warn, "memlock", subject, err.Error(), "mount /proc, or look at `ulimit -l` yourself")
	case state.Exempt:
		e.ok("memlock", subject, "does not apply, because the process has CAP_IPC_LOCK")
	case state.Limit >= lowMemlock:
		e.ok("memlock", subject, "%s", memlock.Size(state.Limit))
	case state.Limit == 0:
		e.add(Fail, "memlock", subject, "is 0 and the process lacks CAP_IPC_LOCK, so no memory can be registered", state.Remedy())
	default:
		e.add(Warn, "memlock", subject, "is "+memlock.Size(state.Limit)+" and the process lacks CAP_IPC_LOCK; all regions and queues must fit in that", state.Remedy())
	}
}

// adapters lists the PCI functions that are there to do RDMA, and the module that brings each up.
var adapters = []struct {
	vendor, first, last uint64
	module              string
}{
	{0x15b3, 0x1002, 0x1010, "mlx4_ib"},
	{0x15b3, 0x1011, 0x1025, "mlx5_ib"},
	{0x15b3, 0xa2d2, 0xa2df, "mlx5_ib"},
	{0x15ad, 0x0820, 0x0820, "vmw_pvrdma"},
	{0x1d0f, 0xefa0, 0xefaf, "efa"},
}

// checkAdapters finds RDMA hardware for which the kernel shows no device.
func (e *examination) checkAdapters(devices []sysfs.Device) {
	bus := filepath.Join(e.Sysfs, "bus", "pci", "devices")
	functions, _ := os.ReadDir(bus) // a host need not have PCI
	for _, function := range functions {
		id := func(name string) uint64 {
			text, _ := os.ReadFile(filepath.Join(bus, function.Name(), name))
			n, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 0, 16)
			return n
		}
		vendor, device := id("vendor"), id("device")
		// One device may stand for several functions, as with bonded ports.
		served := slices.ContainsFunc(devices, func(d sysfs.Device) bool {
			v, p := d.PCI()
			return uint64(v) == vendor && uint64(p) == device
		})
		for _, a := range adapters {
			if !served && vendor == a.vendor && a.first <= device && device <= a.last {
				e.add(Warn, "adapter", function.Name(), fmt.Sprintf("PCI function %04x:%04x can do RDMA, but the kernel shows no device for it", vendor, device),
					"run `modprobe "+a.module+"`, and read `dmesg` if no device appears")
			}
		}
	}
}
