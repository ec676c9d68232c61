package udp

import (
	"net"
	"net/netip"

	"github.com/verbena/verbena/internal/kernel/ethtool"
)

// isHardware is a variable for tests, which have only virtual interfaces.
var isHardware = ethtool.IsHardware

// SafeSegmentation returns where a device at that address can send batches. The ICRC
// covers the IPv4 ID, and how a NIC numbers the packets of a batch is unknown. Every
// NIC counts, since a route, a bond or a VLAN can lead to any.
func SafeSegmentation(addr netip.Addr) Segmentation {
	if !addr.Is4() || addr.IsLoopback() {
		return SegmentAll
	}
	fd, err := newDescriptor(true)
	if err != nil {
		return SegmentNear
	}
	defer fd.close()
	netdevs, err := net.Interfaces()
	if err != nil {
		return SegmentNear
	}
	for _, netdev := range netdevs {
		if isHardware(int(fd), netdev.Name) && ethtool.HasFeature(int(fd), netdev.Name, "tx-udp-segmentation") {
			return SegmentNear
		}
	}
	return SegmentAll
}
