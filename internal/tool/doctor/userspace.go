package doctor

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/internal/kernel/udpport"
	"github.com/verbena/verbena/internal/kernel/uverbs/memlock"
)

const (
	rocePort = 4791
	// enoughReceiveLimit is the net.core.rmem_max that gives the userspace device
	// the buffer that it asks for.
	enoughReceiveLimit = 4 << 20
	vmwareVendor       = 0x15ad
)

// checkUserspace looks for what hinders the userspace device on a network.
func (e *examination) checkUserspace(devices []sysfs.Device) {
	for _, d := range devices {
		e.checkAdapterTakesPort(d)
	}
	e.checkPortHolders()
	e.checkReceiveLimit()
	e.checkSegmentation()
}

// hindrance adds a finding that concerns only the userspace device. It is no
// warning on a host whose programs get a kernel device.
func (e *examination) hindrance(check, subject, message, remedy string) {
	if e.defaultIsHardware {
		e.ok(check, subject, "%s; programs here get a kernel device, but for the userspace one, %s", message, remedy)
		return
	}
	e.add(Warn, check, subject, message, remedy)
}

// checkAdapterTakesPort finds an adapter that takes RoCE packets off the wire
// before Linux sees them. A socket can still be bound, so nothing else tells.
func (e *examination) checkAdapterTakesPort(d sysfs.Device) {
	vendor, _ := d.PCI()
	if d.IsRXE() || d.NodeType != sysfs.NodeCA || vendor == vmwareVendor {
		return
	}
	local, _ := e.Addrs() // checkGIDs reports a failure
	remedy := "use " + d.Name + " itself, or open the userspace device with `port=N`, which only Verbena's devices can reach, or turn RoCE off in the adapter"
	if function, err := os.Readlink(filepath.Join(d.Path, "device")); err == nil && d.IsMLX5() {
		remedy += fmt.Sprintf(": `devlink dev param set pci/%s name enable_roce value false cmode driverinit && devlink dev reload pci/%[1]s`", filepath.Base(function))
	}
	for _, port := range d.Ports() {
		var netdevs []string
		for _, gid := range d.GIDs(port) {
			if gid.RoCEv2 && slices.Contains(local, netip.AddrFrom16(gid.GID).Unmap()) && !slices.Contains(netdevs, gid.Netdev) {
				netdevs = append(netdevs, gid.Netdev)
				e.hindrance("udp", gid.Netdev, fmt.Sprintf("the adapter %s consumes UDP port %d of this interface's addresses, so the userspace device hears nothing there", d.Name, rocePort), remedy)
			}
		}
	}
}

// checkPortHolders finds those with whom the userspace device cannot share its port.
func (e *examination) checkPortHolders() {
	const otherPort = "or open the userspace device with `port=N`, which only Verbena's devices can reach"
	free := true
	for _, holder := range (udpport.System{Proc: e.Proc, Sysfs: e.Sysfs}).Holders(rocePort) {
		addr := holder.Addr.Addr()
		subject := holder.Addr.String()
		message := fmt.Sprintf("is held by %v, so the userspace device cannot listen there", holder)
		switch {
		case addr.IsLoopback() && addr.Is4() && addr.As4()[1] != 0:
			continue // a default device's own address, which nobody else wants
		case holder.RXE:
			e.hindrance("udp", subject, message, "use the kernel's device, or remove it (`rdma link delete NAME` for each, then `modprobe -r rdma_rxe`), "+otherPort)
		case addr.IsUnspecified():
			e.hindrance("udp", subject, message, "end that process, "+otherPort)
		case holder.UID != e.UID:
			e.hindrance("udp", subject, message, "run both as one user, or give each user an address, "+otherPort)
		default:
			e.ok("udp", subject, "is held by %v; if that is a userspace device, this user's others share the port", holder)
		}
		free = false
	}
	if free {
		e.ok("udp", fmt.Sprint("port ", rocePort), "no socket keeps the userspace device from it")
	}
}

func (e *examination) checkReceiveLimit() {
	const subject = "net.core.rmem_max"
	switch {
	case e.ReceiveLimit >= enoughReceiveLimit:
		e.ok("buffer", subject, "is at least %s", memlock.Size(enoughReceiveLimit))
	case e.ReceiveLimit > 0:
		e.hindrance("buffer", subject, "is "+memlock.Size(uint64(e.ReceiveLimit))+", so the userspace device loses packets in the bursts of an adapter, which has no window, and cannot fill a long path",
			fmt.Sprintf("run `sysctl -w %s=%d` on the host, outside any container", subject, enoughReceiveLimit))
	}
}

// checkSegmentation finds interfaces that split a batch of datagrams themselves.
// The ICRC covers the IPv4 ID, and counts on the way that Linux numbers them.
func (e *examination) checkSegmentation() {
	for _, netdev := range e.Segmenting {
		// A virtual interface only hands the batch on.
		if _, err := os.Stat(filepath.Join(e.Sysfs, "class", "net", netdev, "device")); err == nil {
			e.hindrance("offload", netdev, "segments UDP in hardware, which may number IPv4 IDs so as to break the ICRC; the userspace device therefore sends single packets to other hosts, which is slower",
				"open the device with `segment=on` unless a peer then counts ICRC errors, or run `ethtool -K "+netdev+" tx-udp-segmentation off`")
		}
	}
}
