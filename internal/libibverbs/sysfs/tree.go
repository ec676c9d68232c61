//go:build linux

package sysfs

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/verbs"
)

// Device is what the files show. Its functions are asked each time that a file is opened.
type Device struct {
	Name     string
	Attr     verbs.DeviceAttr
	Port     func(port uint8) (verbs.PortAttr, error)
	GIDs     func(port uint8) ([]verbs.GIDEntry, error)
	PKey     func(port uint8, index int) (uint16, error)
	Counters func(port uint8) (verbs.Counters, error)
}

// roots returns the directories that ../preload/files.c sends here. Names and formats are
// those of the kernel's Documentation/ABI/stable/sysfs-class-infiniband.
func (d *Device) roots() map[string]node {
	return map[string]node{
		"/sys/class/infiniband": directory{d.Name: lazyDirectory(d.top)},
		"/sys/class/infiniband_verbs": directory{
			"abi_version": text("6"),
			"uverbs0": directory{
				"abi_version": text("2"),
				"dev":         text("231:192"),
				"device":      lazyDirectory(d.parent),
				"ibdev":       text(d.Name),
			},
		},
		"/sys/class/misc/rdma_cm": directory{"abi_version": text("4")},
		"/dev/infiniband":         directory{"uverbs0": charDevice{}, "rdma_cm": charDevice{}},
	}
}

func (d *Device) top() (directory, error) {
	ports := directory{}
	for i := range d.Attr.Ports {
		ports[strconv.Itoa(int(i+1))] = lazyDirectory(func() (directory, error) { return d.port(i + 1) })
	}
	return directory{
		"device":         lazyDirectory(d.parent),
		"fw_ver":         text(d.Attr.Firmware),
		"node_desc":      text(d.Name),
		"node_guid":      guid(d.Attr.NodeGUID),
		"node_type":      text("1: CA"),
		"ports":          ports,
		"sys_image_guid": guid(d.Attr.SystemImageGUID),
	}, nil
}

// parent is the directory of the hardware, where programs look for the network interface
// and the NUMA node.
func (d *Device) parent() (directory, error) {
	interfaces := directory{}
	for i := range d.Attr.Ports {
		gids, err := d.GIDs(i + 1)
		if err != nil {
			return nil, err
		}
		for _, entry := range gids {
			if entry.Netdev != "" {
				interfaces[entry.Netdev] = netdev(entry.Netdev)
			}
		}
	}
	return directory{
		"device":           textf("0x%04x", d.Attr.PartID),
		"infiniband":       directory{d.Name: directory{}},
		"infiniband_verbs": directory{"uverbs0": directory{}},
		"net":              interfaces,
		"numa_node":        textf("%d", d.Attr.NUMANode),
		"vendor":           textf("0x%04x", d.Attr.VendorID),
	}, nil
}

// netdev passes on the files of a network interface that say which it is.
func netdev(name string) directory {
	files := directory{}
	for _, file := range []string{"address", "dev_id", "dev_port", "ifindex", "mtu", "operstate"} {
		files[file] = lazy{'-', func() (node, error) {
			contents, err := os.ReadFile("/sys/class/net/" + name + "/" + file)
			return text(strings.TrimSpace(string(contents))), err
		}}
	}
	return files
}

var (
	portStates     = []string{"NOP", "DOWN", "INIT", "ARMED", "ACTIVE", "ACTIVE_DEFER"}
	physicalStates = []string{"<unknown>", "Sleep", "Polling", "Disabled", "PortConfigurationTraining", "LinkUp", "LinkErrorRecovery", "Phy Test"}
)

func (d *Device) port(number uint8) (directory, error) {
	attr, err := d.Port(number)
	if err != nil {
		return nil, err
	}
	layer := text("InfiniBand")
	if attr.LinkLayer == verbs.LinkEthernet {
		layer = "Ethernet"
	}
	gids := func(show func(verbs.GIDEntry) (node, error)) lazy {
		return lazyDirectory(func() (directory, error) { return d.gidTable(number, attr.GIDTableLen, show) })
	}
	return directory{
		"cap_mask":       textf("0x%08x", uint32(attr.Caps)),
		"counters":       lazyDirectory(func() (directory, error) { return d.portCounters(number) }),
		"gid_attrs":      directory{"ndevs": gids(gidNetdev), "types": gids(gidType)},
		"gids":           gids(gidValue),
		"hw_counters":    lazyDirectory(func() (directory, error) { return d.driverCounters(number) }),
		"lid":            textf("0x%x", attr.LID),
		"lid_mask_count": textf("%d", attr.LMC),
		"link_layer":     layer,
		"phys_state":     numbered(int(attr.PhysicalState), physicalStates),
		"pkeys":          lazyDirectory(func() (directory, error) { return d.pkeys(number, attr.PKeyTableLen), nil }),
		"rate":           rate(attr),
		"sm_lid":         textf("0x%x", attr.SMLID),
		"sm_sl":          textf("%d", attr.SMServiceLevel),
		"state":          numbered(int(attr.State), portStates),
	}, nil
}

// gidTable has a file for each index. An unused one is shown as the zero entry.
func (d *Device) gidTable(port uint8, length int, show func(verbs.GIDEntry) (node, error)) (directory, error) {
	used, err := d.GIDs(port)
	files := directory{}
	add := func(index int, entry verbs.GIDEntry) {
		files[strconv.Itoa(index)] = lazy{'-', func() (node, error) { return show(entry) }}
	}
	for i := range length {
		add(i, verbs.GIDEntry{})
	}
	for _, entry := range used {
		add(entry.Index, entry)
	}
	return files, err
}

func gidValue(entry verbs.GIDEntry) (node, error) {
	return inFours(fmt.Sprintf("%x", entry.GID[:])), nil
}

func gidType(entry verbs.GIDEntry) (node, error) {
	switch {
	case entry.GID == verbs.GID{}:
		return nil, unix.EINVAL
	case entry.Type == verbs.GIDRoCEv2:
		return text("RoCE v2"), nil
	default:
		return text("IB/RoCE v1"), nil
	}
}

func gidNetdev(entry verbs.GIDEntry) (node, error) {
	if entry.Netdev == "" {
		return nil, unix.EINVAL
	}
	return text(entry.Netdev), nil
}

func (d *Device) pkeys(port uint8, length int) directory {
	files := directory{}
	for i := range length {
		files[strconv.Itoa(i)] = lazy{'-', func() (node, error) {
			key, err := d.PKey(port, i)
			return textf("0x%04x", key), err
		}}
	}
	return files
}

func (d *Device) driverCounters(port uint8) (directory, error) {
	counters, err := d.Counters(port)
	files := directory{}
	for name, count := range counters {
		files[name] = textf("%d", count)
	}
	return files, err
}

// portCounters are the standard ones that the driver has, under that name or its own.
// Data is counted in words of 4 bytes.
func (d *Device) portCounters(port uint8) (directory, error) {
	counters, err := d.Counters(port)
	files := directory{}
	for _, standard := range []struct {
		name, own string
		unit      uint64
	}{
		{"port_xmit_data", "tx_bytes", 4},
		{"port_rcv_data", "rx_bytes", 4},
		{"port_xmit_packets", "tx_packets", 1},
		{"port_rcv_packets", "rx_packets", 1},
	} {
		if count, ok := counters[standard.name]; ok {
			files[standard.name] = textf("%d", count)
		} else if count, ok := counters[standard.own]; ok {
			files[standard.name] = textf("%d", count/standard.unit)
		}
	}
	return files, err
}

var (
	lanes    = map[verbs.LinkWidth]float64{verbs.Width1X: 1, verbs.Width2X: 2, verbs.Width4X: 4, verbs.Width8X: 8, verbs.Width12X: 12}
	gigabits = map[verbs.LinkSpeed]float64{
		verbs.SpeedSDR: 2.5, verbs.SpeedDDR: 5, verbs.SpeedQDR: 10, verbs.SpeedFDR10: 10, verbs.SpeedFDR: 14,
		verbs.SpeedEDR: 25, verbs.SpeedHDR: 50, verbs.SpeedNDR: 100, verbs.SpeedXDR: 200,
	}
)

func rate(attr verbs.PortAttr) text {
	return textf("%g Gb/sec (%gX %v)", lanes[attr.Width]*gigabits[attr.Speed], lanes[attr.Width], attr.Speed)
}

func numbered(value int, names []string) text {
	if value >= len(names) {
		return textf("%d: <unknown>", value)
	}
	return textf("%d: %s", value, names[value])
}

func guid(value verbs.GUID) text { return inFours(fmt.Sprintf("%016x", uint64(value))) }

// inFours puts a colon after each four digits.
func inFours(digits string) text {
	var groups []string
	for ; digits != ""; digits = digits[4:] {
		groups = append(groups, digits[:4])
	}
	return text(strings.Join(groups, ":"))
}

func textf(format string, values ...any) text { return text(fmt.Sprintf(format, values...)) }
