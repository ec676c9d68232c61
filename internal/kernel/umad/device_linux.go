package umad

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/mad/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// device is a kernel device that has umad files.
type device struct {
	sysfs.Device
	files map[uint8]string // by port: "umad0"
	open  opener
	// grhRequired holds a bool for each port that has been asked. It never changes for a port.
	grhRequired sync.Map
}

// opener opens the file of a port, and registers an agent. Tests replace it.
type opener func(d *device, path string, want driver.BindConfig) (*binding, error)

func newDevice(dev sysfs.Device, open opener) *device {
	return &device{Device: dev, files: files(dev), open: open}
}

// Offer returns the offer of the mad interface, or false if the kernel has no
// umad file for the device, as when ib_umad is not loaded.
func Offer(dev sysfs.Device) (iface.Offer, bool) {
	d := newDevice(dev, open)
	return driver.Def.Offer(iface.V(1, 1), &driver.Table{
		QueryPorts: d.ports,
		Bind:       d.bind,
		Unbind:     func(h driver.Handle) error { return h.(*binding).file.Close() },
		Send:       func(h driver.Handle, packets []driver.Packet) (int, error) { return h.(*binding).send(packets) },
		Recv: func(ctx context.Context, h driver.Handle, packets []driver.Packet) (int, error) {
			return h.(*binding).recv(ctx, packets)
		},
	}), len(d.files) > 0
}

func classDir(dev sysfs.Device) string { return filepath.Join(dev.Root(), "class", "infiniband_mad") }

func text(path ...string) string {
	data, _ := os.ReadFile(filepath.Join(path...)) // what cannot be read is empty
	return strings.TrimSpace(string(data))
}

func files(dev sysfs.Device) map[uint8]string {
	dir := classDir(dev)
	entries, _ := os.ReadDir(dir) // without the module there is no directory
	found := map[uint8]string{}
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), "umad") || text(dir, e.Name(), "ibdev") != dev.Name {
			continue
		}
		if port, err := strconv.ParseUint(text(dir, e.Name(), "port"), 10, 8); err == nil {
			found[uint8(port)] = e.Name()
		}
	}
	return found
}

// present reports whether the file of a port still belongs to this device.
func (d *device) present(port uint8) bool {
	return text(classDir(d.Device), d.files[port], "ibdev") == d.Name
}

func (d *device) ethernet(port uint8) bool { return d.PortAttr(int(port), "link_layer") == "Ethernet" }

func (d *device) ports() ([]driver.PortAttr, error) {
	var ports []driver.PortAttr
	for _, port := range slices.Sorted(maps.Keys(d.files)) {
		ports = append(ports, d.port(port))
		if !d.present(port) {
			return nil, iface.ErrRemoved
		}
	}
	return ports, nil
}

// portNumber reads "0x1a" and "4: ACTIVE". Anything else is 0.
func portNumber(dev sysfs.Device, port int, name string) uint64 {
	value, _, _ := strings.Cut(dev.PortAttr(port, name), ":")
	n, _ := strconv.ParseUint(value, 0, 32)
	return n
}

func (d *device) state(port uint8) verbs.PortState {
	return verbs.PortState(portNumber(d.Device, int(port), "state"))
}

// firstGID is zero if the table is empty.
func (d *device) firstGID(port uint8) verbs.GID {
	addr, _ := netip.ParseAddr(d.PortAttr(int(port), "gids/0"))
	return addr.As16()
}

// guid is 0 if the port has no GID.
func (d *device) guid(port uint8) uint64 {
	gid := d.firstGID(port)
	return binary.BigEndian.Uint64(gid[8:])
}

// defaultPKeyIndex finds the default partition, in which subnet administration answers. As
// for the kernel's own queries, full membership comes first, and without any it is 0.
func (d *device) defaultPKeyIndex(port uint8) uint16 {
	const full, limited = "0xffff", "0x7fff"
	best := 0
	for i := range math.MaxUint16 {
		switch d.PortAttr(int(port), "pkeys/"+strconv.Itoa(i)) {
		case full:
			return uint16(i)
		case limited:
			best = i
		case "":
			return uint16(best)
		}
	}
	return uint16(best)
}

func (d *device) port(port uint8) driver.PortAttr {
	number := func(name string) uint64 { return portNumber(d.Device, int(port), name) }
	attr := driver.PortAttr{
		Number: port, State: d.state(port), LinkLayer: verbs.LinkInfiniBand, GID: d.firstGID(port),
		LID: uint16(number("lid")), LMC: uint8(number("lid_mask_count")),
		SMLID: uint16(number("sm_lid")), SMServiceLevel: uint8(number("sm_sl")),
	}
	attr.GUID = verbs.GUID(cmp.Or(d.guid(port), d.GUID+uint64(port)))
	if d.ethernet(port) {
		attr.LinkLayer = verbs.LinkEthernet
		if gids := d.GIDs(int(port)); len(gids) > 0 {
			attr.GID = slices.MaxFunc(gids, func(a, b sysfs.GID) int { return reach(a) - reach(b) }).GID
		}
		return attr
	}
	// Both are about QP1, which an SMI device lacks.
	general, generalPort := d.carrier(port, classPerformance)
	attr.SMPKeyIndex = general.defaultPKeyIndex(generalPort)
	attr.GRHRequired = general.requiresGRH(generalPort)
	return attr
}

// reach ranks local GIDs by how many peers can exchange datagrams with them.
// IPv4 comes low: see errIPv4.
func reach(g sysfs.GID) int {
	addr := verbs.GID(g.GID).Addr()
	switch {
	case !g.RoCEv2:
		return 0
	case addr.Is4():
		return 1
	case addr.IsLinkLocalUnicast():
		return 2
	}
	return 3
}

// sourceGID returns the index of the local GID that best suits a destination on
// Ethernet: of its family and scope, RoCE v2, and nearest to it.
func sourceGID(gids []sysfs.GID, to verbs.GID) (uint8, bool) {
	best, bestScore := 0, -1
	for _, g := range gids {
		from := verbs.GID(g.GID).Addr()
		if g.Index > 255 || from.Is4() != to.Addr().Is4() || from.IsLinkLocalUnicast() != to.Addr().IsLinkLocalUnicast() {
			continue
		}
		score := 0
		for score < len(to) && g.GID[score] == to[score] {
			score++
		}
		if g.RoCEv2 {
			score += 100
		}
		if score > bestScore {
			best, bestScore = g.Index, score
		}
	}
	return uint8(best), bestScore >= 0
}

func (d *device) bind(want driver.BindConfig) (driver.Handle, error) {
	switch _, ok := d.files[want.Port]; {
	case !ok:
		return nil, fmt.Errorf("%w: %s has no port %d", driver.ErrInvalid, d.Name, want.Port)
	case !d.present(want.Port):
		return nil, iface.ErrRemoved
	}
	carrier, port := d.carrier(want.Port, want.Class)
	want.Port = port
	grhRequired := carrier.requiresGRH(port)
	if grhRequired && want.Class == classSubnet {
		return nil, fmt.Errorf("the port sends only with a GRH, which subnet management cannot have; use the physical function: %w", errors.ErrUnsupported)
	}
	b, err := carrier.openOwn(want)
	if err != nil {
		return nil, err
	}
	b.grhRequired = grhRequired
	return b, nil
}

// openOwn opens the file of one of d's ports.
func (d *device) openOwn(want driver.BindConfig) (*binding, error) {
	if version := text(classDir(d.Device), "abi_version"); version != strconv.Itoa(abiVersion) {
		return nil, fmt.Errorf("ib_umad has ABI version %q, not %d: %w", version, abiVersion, errors.ErrUnsupported)
	}
	return d.open(d, "/dev/infiniband/"+d.files[want.Port], want)
}
