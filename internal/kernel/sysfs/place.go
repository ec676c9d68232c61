package sysfs

import (
	"path/filepath"
	"regexp"
	"strconv"
)

var pciAddress = regexp.MustCompile(`^[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)

// Place returns the address of the device's PCI function, such as "0000:3b:00.0",
// and the NUMA node nearest to it. What is unknown is "" and -1.
func (d Device) Place() (address string, numaNode int) {
	dir, err := filepath.EvalSymlinks(filepath.Join(d.Path, "device"))
	if err != nil {
		return "", -1
	}
	// A subfunction lies below its PCI function, and that below its bridges.
	for !pciAddress.MatchString(filepath.Base(dir)) {
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", -1
		}
		dir = parent
	}
	numaNode, err = strconv.Atoi(text(dir, "numa_node"))
	if err != nil {
		numaNode = -1
	}
	return filepath.Base(dir), numaNode
}
