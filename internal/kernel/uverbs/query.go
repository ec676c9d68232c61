package uverbs

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

// maxGIDs is how many entries fit in an attribute.
const maxGIDs = math.MaxUint16 / int(unsafe.Sizeof(abi.GIDEntry{}))

// GIDTable returns the entries in use of a port's table. It asks query for
// those of all ports at once, and reads sysfs if that fails.
//
// A kernel whose devices are shared among network namespaces shows each the GIDs
// of all. If this namespace has GIDs of its own, the others count as holes, so
// that no container takes its neighbour's address.
func (d *Device) GIDTable(l *Limits, port uint8, query func([]abi.GIDEntry) (int, error)) ([]driver.GIDEntry, error) {
	if err := l.CheckPort(port); err != nil {
		return nil, err
	}
	ethernet := l.Ports[port-1].LinkLayer == driver.LinkEthernet
	room := 1
	for _, p := range l.Ports {
		room += p.GIDTableLen
	}
	raw := make([]abi.GIDEntry, min(room, maxGIDs))
	n, err := query(raw)
	if err != nil {
		return d.gidsFromSysfs(port, ethernet)
	}
	var all, own []driver.GIDEntry
	for _, r := range raw[:n] {
		if r.PortNum != uint32(port) || !ethernet && [8]byte(r.GID[8:]) == [8]byte{} {
			continue
		}
		entry := driver.GIDEntry{Index: int(r.GIDIndex), GID: r.GID, Type: driver.GIDType(r.GIDType)}
		if r.NetdevIfindex != 0 {
			entry.Netdev = d.PortAttr(int(port), fmt.Sprintf("gid_attrs/ndevs/%d", r.GIDIndex))
		}
		all = append(all, entry)
		if entry.Netdev != "" && d.NetdevIndex(entry.Netdev) == int(r.NetdevIfindex) {
			own = append(own, entry)
		}
	}
	if own != nil {
		all = own
	}
	slices.SortFunc(all, func(a, b driver.GIDEntry) int { return a.Index - b.Index })
	return all, nil
}

func (d *Device) gidsFromSysfs(port uint8, ethernet bool) ([]driver.GIDEntry, error) {
	var entries []driver.GIDEntry
	for _, gid := range d.GIDs(int(port)) {
		entry := driver.GIDEntry{Index: gid.Index, GID: gid.GID, Netdev: gid.Netdev}
		if gid.RoCEv2 {
			entry.Type = driver.GIDRoCEv2
		} else if ethernet {
			entry.Type = driver.GIDRoCEv1
		}
		entries = append(entries, entry)
	}
	if d.Check() {
		return nil, iface.ErrRemoved
	}
	return entries, nil
}

// QueryPKey returns an entry of a port's partition table.
func (d *Device) QueryPKey(l *Limits, port uint8, index int) (uint16, error) {
	if err := l.CheckPKey(port, index); err != nil {
		return 0, err
	}
	pkey, err := d.PKey(int(port), index)
	if d.Check() {
		return 0, iface.ErrRemoved
	}
	return pkey, err
}

// QueryCounters returns a port's counters.
func (d *Device) QueryCounters(l *Limits, port uint8) (driver.Counters, error) {
	if err := l.CheckPort(port); err != nil {
		return nil, err
	}
	counters := d.Counters(int(port))
	if d.Check() {
		return nil, iface.ErrRemoved
	}
	return counters, nil
}

// OnDemand decodes what the kernel says of on-demand paging. It leaves out the
// operations that verbs has no name for.
func OnDemand(caps abi.ODPCaps, xrcCaps uint32) driver.OnDemandCaps {
	const supported, implicit = 1 << 0, 1 << 1
	if caps.GeneralCaps&supported == 0 {
		return driver.OnDemandCaps{}
	}
	const known = driver.OnDemandSend | driver.OnDemandRecv | driver.OnDemandWrite | driver.OnDemandRead |
		driver.OnDemandAtomic | driver.OnDemandSRQRecv | driver.OnDemandAtomicWrite
	ops := func(bits uint32) driver.OnDemandOps { return driver.OnDemandOps(bits) & known }
	return driver.OnDemandCaps{
		Supported: true, Implicit: caps.GeneralCaps&implicit != 0,
		RC: ops(caps.RC), UC: ops(caps.UC), UD: ops(caps.UD), XRC: ops(xrcCaps),
	}
}
