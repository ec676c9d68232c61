package doctor

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/registry"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// checkDriver looks for a linked driver that offers verbs on the device. The
// claims are in order of preference.
func (e *examination) checkDriver(ctx context.Context, d sysfs.Device, claims []registry.Info, nodeOpens bool) {
	for _, claim := range claims {
		if claim.Name != d.Name || !claim.Hardware {
			continue
		}
		if !nodeOpens {
			return // the node's finding has the cause
		}
		dev, err := e.Registry.Open(ctx, claim.FullName())
		if err != nil {
			e.add(Fail, "driver", d.Name, err.Error(), "read `dmesg` for the kernel's reason, or open the device through another driver that `verbena devices` lists")
			return
		}
		offers := dev.Interfaces()
		_ = dev.Close() // it was opened only to see that it opens
		for _, offer := range offers {
			if offer.GUID == verbs.Def.GUID() {
				e.ok("driver", d.Name, "opens as %s", claim.FullName())
				return
			}
		}
	}
	what := "this device"
	if name := d.KernelDriver(); name != "" {
		what = "this " + name + " device"
	}
	e.add(Fail, "driver", d.Name, "no driver in this program offers verbs on "+what,
		"install libibverbs with the vendor's provider (Debian: libibverbs-dev and ibverbs-providers), import drivers/ibverbs, and build with `-tags ibverbs`")
}

// checkPorts fails a device only if none of its ports is up: a second port is often left without a cable.
func (e *examination) checkPorts(d sysfs.Device) {
	active := func(port int) bool { return strings.Contains(d.PortAttr(port, "state"), "ACTIVE") }
	severity := Fail
	if slices.ContainsFunc(d.Ports(), active) {
		severity = Warn
	}
	for _, port := range d.Ports() {
		subject := fmt.Sprintf("%s port %d", d.Name, port)
		state, phys := word(d.PortAttr(port, "state")), word(d.PortAttr(port, "phys_state"))
		ethernet := d.PortAttr(port, "link_layer") == "Ethernet"
		message := fmt.Sprintf("is %s, and its physical state is %s", state, phys)
		switch {
		case active(port):
			e.ok("port", subject, "is active, on %s", d.PortAttr(port, "link_layer"))
			if ethernet && d.NodeType == sysfs.NodeCA {
				e.checkGIDs(d, port, subject)
			}
			if d.NodeType == sysfs.NodeRNIC {
				e.checkIWARP(d, port, subject)
			}
		case ethernet:
			e.add(severity, "port", subject, message, "run `ip link set "+netdev(d, port)+" up`, and check the cable")
		case state == "INIT" || state == "ARMED":
			e.add(severity, "port", subject, message+": no subnet manager has set it up", "start opensm on one host of the fabric, or turn on a switch's subnet manager")
		case phys == "Disabled":
			e.add(severity, "port", subject, message, fmt.Sprintf("run `ibportstate -C %s -P %d -D 0 %[2]d enable`", d.Name, port))
		default:
			e.add(severity, "port", subject, message, "check the cable and the port at its other end")
		}
	}
}

// checkIWARP looks for what an iWARP port needs for its only way to connect.
func (e *examination) checkIWARP(d sysfs.Device, port int, subject string) {
	const only = "is iWARP, which connects only through cm"
	name := netdev(d, port)
	addrs, err := e.LinkAddrs(name)
	switch {
	case !e.hasCM:
		e.add(Fail, "iwarp", subject, only+", and this user cannot use rdma_cm", "mend the warning about rdma_ucm or /dev/infiniband/rdma_cm")
	case err != nil:
		e.add(Warn, "iwarp", subject, only+", and its interface is not known here: "+err.Error(), "see with `rdma link` that the interface is in this network namespace, and has an IP address")
	case !slices.ContainsFunc(addrs, netip.Addr.IsGlobalUnicast):
		e.add(Fail, "iwarp", subject, only+", and "+name+" has no IP address", "run `ip address add ADDRESS/PREFIX dev "+name+"`")
	default:
		e.ok("iwarp", subject, "%s, by the addresses of %s and to other iWARP devices; pingpong and QP.Connect do not work on it", only, name)
	}
}

// checkGIDs looks for a GID that can be the source of routed traffic from this
// network namespace. A table may also show the GIDs of other namespaces.
func (e *examination) checkGIDs(d sysfs.Device, port int, subject string) {
	local, err := e.Addrs()
	if err != nil {
		e.add(Warn, "gid", subject, err.Error(), "let the process use netlink, or compare `ip address` with `verbena devices -v` yourself")
		return
	}
	var linkLocal, v1, foreign bool
	for _, gid := range d.GIDs(port) {
		switch addr := netip.AddrFrom16(gid.GID).Unmap(); {
		case addr.IsLinkLocalUnicast():
			linkLocal = true
		case !slices.Contains(local, addr):
			foreign = true
		case !gid.RoCEv2:
			v1 = true
		default:
			e.ok("gid", subject, "GID %d is %v on %s, RoCE v2", gid.Index, addr, gid.Netdev)
			return
		}
	}
	address := "give the interface an address: `ip address add ADDRESS/PREFIX dev " + netdev(d, port) + "`"
	switch {
	case v1:
		e.add(Warn, "gid", subject, "has only RoCE v1 GIDs, which no router forwards and Soft-RoCE peers ignore", "turn on RoCE v2 in the adapter's driver")
	case foreign:
		e.add(Warn, "gid", subject, "its routable GIDs belong to another network namespace, so connecting by IP address fails", "use the host's network, or give this namespace a macvlan or SR-IOV interface of the adapter, with an address")
	case linkLocal:
		e.add(Warn, "gid", subject, "has only link-local GIDs, which reach no other subnet", address)
	default:
		e.add(Fail, "gid", subject, "has no GID that this network namespace can use", address)
	}
}

// netdev names the network interface under a port, for use in a command.
func netdev(d sysfs.Device, port int) string {
	for _, gid := range d.GIDs(port) {
		if gid.Netdev != "" {
			return gid.Netdev
		}
	}
	if parent := d.Attr("parent"); parent != "" {
		return parent
	}
	return "INTERFACE"
}

// word returns ACTIVE for "4: ACTIVE".
func word(s string) string {
	if _, after, found := strings.Cut(s, ": "); found {
		return after
	}
	return "unknown"
}
