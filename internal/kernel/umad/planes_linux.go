package umad

import (
	"maps"
	"slices"

	"github.com/verbena/verbena/internal/kernel/sysfs"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// A port with planes, as on a ConnectX-8, is two devices. The adapter's own has QP1, and
// says that subnet management is disabled. An SMI device, which the administrator adds,
// has a port with QP0 for each plane. All these ports have the same GUID.

const (
	capSMDisabled = 1 << 10
	capCM         = 1 << 16
)

// ReachesSubnetManagement reports whether a port, or one of its planes, has a usable QP0.
func ReachesSubnetManagement(dev sysfs.Device, port int) bool {
	carrier, number := newDevice(dev, open).carrier(uint8(port), classSubnet)
	return carrier.hasQP0(number)
}

// hasQP0 is false for a port with planes, and for a virtual function.
func (d *device) hasQP0(port uint8) bool { return !d.ethernet(port) && !d.has(port, capSMDisabled) }

func (d *device) has(port uint8, capability uint64) bool {
	return portNumber(d.Device, int(port), "cap_mask")&capability != 0
}

// carrier returns the port whose file carries a class for one of d's ports. That is the
// port itself, unless it has planes. It looks anew each time, since SMI devices come and go.
func (d *device) carrier(port, class uint8) (*device, uint8) {
	wantQP0 := class == classSubnet
	// An SMI device has no connection manager.
	if d.ethernet(port) || d.hasQP0(port) == wantQP0 || !wantQP0 && d.has(port, capCM) {
		return d, port
	}
	guid := d.guid(port)
	all, _ := sysfs.Devices(d.Root()) // without a list there is no partner
	for _, dev := range all {
		if dev.Name == d.Name || guid == 0 {
			continue
		}
		other := newDevice(dev, d.open)
		ports := slices.DeleteFunc(slices.Sorted(maps.Keys(other.files)), func(p uint8) bool {
			return other.ethernet(p) || other.guid(p) != guid || other.hasQP0(p) != wantQP0
		})
		if len(ports) > 0 {
			up := slices.IndexFunc(ports, func(p uint8) bool { return other.state(p) > verbs.PortDown })
			return other, ports[max(up, 0)]
		}
	}
	return d, port
}
