package sysfs

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// GID is an entry of a port's GID table.
type GID struct {
	Index  int
	GID    [16]byte
	RoCEv2 bool
	// Netdev is the network interface, or "" for none.
	Netdev string
}

// GIDs returns the entries that are in use. A table has holes: some read as
// zero, and others, such as those of another network namespace, fail to read.
func (d Device) GIDs(port int) []GID {
	dir := d.portPath(port)
	var gids []GID
	for _, index := range numbered(filepath.Join(dir, "gids")) {
		name := strconv.Itoa(index)
		addr, err := netip.ParseAddr(text(dir, "gids", name))
		gid := addr.As16()
		// Unused InfiniBand entries have a subnet prefix and no GUID.
		if err != nil || addr.IsUnspecified() || [8]byte(gid[8:]) == [8]byte{} && d.PortAttr(port, "link_layer") != "Ethernet" {
			continue
		}
		gids = append(gids, GID{
			Index:  index,
			GID:    gid,
			RoCEv2: text(dir, "gid_attrs", "types", name) == "RoCE v2",
			Netdev: text(dir, "gid_attrs", "ndevs", name),
		})
	}
	return gids
}

// IsDown reports whether the device has ports, and none of them is active.
func (d Device) IsDown() bool {
	const active = 4 // and above it, active but deferring an error
	ports := d.Ports()
	return len(ports) > 0 && !slices.ContainsFunc(ports, func(port int) bool { return number(d.PortAttr(port, "state")) >= active })
}

// PKey returns an entry of a port's partition table.
func (d Device) PKey(port, index int) (uint16, error) {
	s, err := read(d.portPath(port), "pkeys", strconv.Itoa(index))
	if err != nil {
		return 0, err
	}
	pkey, err := strconv.ParseUint(s, 0, 16)
	if err != nil {
		return 0, fmt.Errorf("P_Key %d of %s port %d: %w", index, d.Name, port, err)
	}
	return uint16(pkey), nil
}

// Counters returns a port's standard counters and those of its driver, under
// the kernel's names in lower case. It leaves out those that the device cannot read.
func (d Device) Counters(port int) map[string]uint64 {
	counters := map[string]uint64{}
	for _, group := range []string{"hw_counters", "counters"} {
		dir := filepath.Join(d.portPath(port), group)
		names, _ := list(dir)
		for _, name := range names {
			// lifespan is a setting: how long the kernel caches the others.
			if value, err := strconv.ParseUint(text(dir, name), 10, 64); err == nil && name != "lifespan" {
				counters[strings.ToLower(name)] = value
			}
		}
	}
	return counters
}

// NetdevIndex returns the index of this namespace's network interface of that
// name, or 0 if it has none.
func (d Device) NetdevIndex(name string) int {
	return number(text(d.root, "class", "net", name, "ifindex"))
}
