// Package doctor finds out why RDMA does not work on a host, and says what to
// do about it. It changes nothing.
//
//	report := doctor.Examine(ctx, doctor.Local(registry.Default))
//	report.WriteText(os.Stdout)
package doctor

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/registry"
)

// Host is all that an examination looks at.
type Host struct {
	// Sysfs and Proc are the roots of those file systems.
	Sysfs, Proc string
	// Registry holds the linked drivers.
	Registry *registry.Registry
	// TryNode opens a device node for reading and writing, and closes it.
	TryNode func(path string) error
	// Addrs lists the IP addresses of this network namespace.
	Addrs func() ([]netip.Addr, error)
	// LinkAddrs lists those of one interface, and of the VLANs and bonds on it.
	LinkAddrs func(name string) ([]netip.Addr, error)
	// UID is the user who asks.
	UID int
	// ReceiveLimit is net.core.rmem_max, up to what is enough; 0 if unknown.
	ReceiveLimit int
	// Segmenting names the interfaces that are up and offload UDP segmentation.
	Segmenting []string
}

// Local returns the host on which this process runs.
func Local(drivers *registry.Registry) Host {
	host := Host{Sysfs: sysfs.Root(), Proc: "/proc", Registry: drivers, TryNode: tryNode, Addrs: localAddrs, LinkAddrs: linkAddrs, UID: os.Geteuid()}
	host.askNetwork()
	return host
}

func tryNode(path string) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return f.Close()
}

func localAddrs() ([]netip.Addr, error) { return addrsOf(net.InterfaceAddrs()) }

func linkAddrs(name string) ([]netip.Addr, error) {
	link, err := net.InterfaceByName(name)
	if err != nil {
		return nil, err
	}
	all, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var nets []net.Addr
	for _, each := range stackedOn(*link, all) {
		own, err := each.Addrs()
		if err != nil {
			return nil, err
		}
		nets = append(nets, own...)
	}
	return addrsOf(nets, nil)
}

// stackedOn returns link and the interfaces above it, which have its MAC address.
func stackedOn(link net.Interface, all []net.Interface) []net.Interface {
	return slices.DeleteFunc(all, func(other net.Interface) bool {
		sameMAC := len(link.HardwareAddr) > 0 && slices.Equal(other.HardwareAddr, link.HardwareAddr)
		return other.Index != link.Index && !sameMAC
	})
}

func addrsOf(nets []net.Addr, err error) ([]netip.Addr, error) {
	var addrs []netip.Addr
	for _, n := range nets {
		if prefix, err := netip.ParsePrefix(n.String()); err == nil {
			addrs = append(addrs, prefix.Addr())
		}
	}
	return addrs, err
}

type examination struct {
	Host
	Report
	defaultIsHardware bool // a program that names no device gets a kernel device
	hasCM             bool // this user can open rdma_cm
}

func (e *examination) ok(check, subject, format string, args ...any) {
	e.add(OK, check, subject, fmt.Sprintf(format, args...), "")
}

func (e *examination) add(status Status, check, subject, message, remedy string) {
	e.Findings = append(e.Findings, Finding{Check: check, Subject: subject, Status: status, Message: message, Remedy: remedy})
}

// Examine runs every check.
func Examine(ctx context.Context, host Host) Report {
	e := &examination{Host: host, Report: Report{Version: reportVersion}}
	devices, err := sysfs.Devices(host.Sysfs)
	if err != nil {
		e.add(Fail, "sysfs", host.Sysfs, err.Error(), "mount sysfs so that this user can read it, or correct $SYSFS_PATH")
	}
	claimed, err := host.Registry.Devices(ctx)
	if err != nil {
		e.add(Fail, "driver", "registry", err.Error(), "mend what the message names; until then, open devices as DRIVER:NAME")
	}
	e.checkAdapters(devices)
	if len(devices) == 0 {
		e.add(Warn, "device", "kernel", "the kernel shows no RDMA device in this network namespace",
			"none is needed for the userspace device; for Soft-RoCE in the kernel, run `rdma link add rxe0 type rxe netdev eth0`; to bring an adapter into a container, run `rdma dev set DEVICE netns NAME`")
	} else {
		e.checkModules()
		e.checkMemlock()
	}
	for _, d := range devices {
		if d.Uverbs == "" {
			e.add(Fail, "node", d.Name, "the device has no uverbs node", "run `modprobe ib_uverbs`")
		} else {
			e.checkDriver(ctx, d, claimed, e.checkNode(d.Node(), Fail))
		}
		e.checkPorts(d)
	}
	e.checkDefault(ctx)
	e.checkUserspace(devices)
	return e.Report
}

// checkDefault opens what a program gets when it names no device.
func (e *examination) checkDefault(ctx context.Context) {
	dev, err := e.Registry.Open(ctx, "")
	if err != nil {
		e.add(Fail, "default", "device", err.Error(), "mend the failures above, or set $VERBENA_DEVICE to a name that `verbena devices` lists")
		return
	}
	e.ok("default", "device", "a program that names no device gets %v", dev)
	e.defaultIsHardware = dev.Info().Hardware
	_ = dev.Close() // it was opened only to see that it opens
}
