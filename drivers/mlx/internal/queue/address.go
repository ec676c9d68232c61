//go:build amd64 || arm64

package queue

import (
	"encoding/binary"
	"math/rand/v2"

	"github.com/verbena/verbena/verbs/driver"
)

// Address is the address vector that every UD WQE carries, less the
// destination's QP number and key.
type Address [3]segment

// InfiniBandAddress returns the address of a path on InfiniBand.
func InfiniBandAddress(path *driver.AHAttr) *Address {
	const hasGRH = 1 << 30
	a := newAddress(path, hasGRH)
	a[0][12] |= path.ServiceLevel & 0xf
	a[0][13] = path.PathBits & 0x7f
	binary.BigEndian.PutUint16(a[0][14:], path.LID)
	return a
}

// RoCEAddress returns the address of a path on Ethernet whose next hop has that
// MAC address, and whose source GID is of that type.
func RoCEAddress(path *driver.AHAttr, mac [6]byte, kind driver.GIDType) *Address {
	a := newAddress(path, 0) // there always is a GRH, and the bit is reserved
	a[0][12] |= path.ServiceLevel & 7 << 1
	if kind == driver.GIDRoCEv2 {
		binary.BigEndian.PutUint16(a[0][14:], sourcePort(path.FlowLabel))
	}
	copy(a[1][4:], mac[:])
	return a
}

func newAddress(path *driver.AHAttr, global uint32) *Address {
	a := new(Address)
	if int(path.StaticRate) < len(rates) {
		a[0][12] = rates[path.StaticRate] << 4
	}
	if !path.GID.IsZero() {
		a[1][10], a[1][11] = path.TrafficClass, path.HopLimit
		binary.BigEndian.PutUint32(a[1][12:], global|uint32(uint8(path.GIDIndex))<<20|path.FlowLabel&0xfffff)
		a[2] = segment(path.GID)
	}
	return a
}

// rates holds the device's code for each static rate of the specification. The
// device has those up to 120 Gb/s that the specification began with. A later one
// gets the next faster, and 0 is no limit.
var rates = [...]uint8{
	2: 7, 3: 8, 4: 9, 5: 10, 6: 11, 7: 12, 8: 13, 9: 14, 10: 15, // 2.5, 10, 30, 5, 20, 40, 60, 80, 120
	11: 11, 12: 13, 13: 15, 15: 9, 16: 15, 19: 9, 20: 13, // 14, 56, 112, 25, 100, 28, 50
}

// sourcePort returns the UDP source port by which switches spread flows over
// their links: the flow label folded to 14 bits, or else a random one.
func sourcePort(flowLabel uint32) uint16 {
	if flowLabel == 0 {
		flowLabel = rand.Uint32N(1 << 14)
	}
	return uint16(flowLabel^flowLabel>>14) | 0xc000
}
