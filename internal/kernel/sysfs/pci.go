package sysfs

import (
	"fmt"
	"path/filepath"
	"strconv"
)

// isPCIAddress reports whether name is such as "0000:3b:00.0".
func isPCIAddress(name string) bool {
	var domain, bus, slot, function uint32
	_, err := fmt.Sscanf(name, "%x:%x:%x.%x", &domain, &bus, &slot, &function)
	return err == nil && name == fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, slot, function)
}

// Location returns the address of the device's PCI function, or "" if it has none,
// and the NUMA node nearest to that, or -1. A subfunction has those of its function.
func (d Device) Location() (address string, numaNode int) {
	dir, err := filepath.EvalSymlinks(filepath.Join(d.Path, "device"))
	if err != nil {
		return "", -1
	}
	for !isPCIAddress(filepath.Base(dir)) {
		if dir == filepath.Dir(dir) {
			return "", -1
		}
		dir = filepath.Dir(dir)
	}
	numaNode, err = strconv.Atoi(text(dir, "numa_node"))
	if err != nil {
		numaNode = -1
	}
	return filepath.Base(dir), numaNode
}
