package suite

import (
	"net"
	"net/netip"
	"slices"

	cmdriver "github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

// IWARP reports whether the device keeps the rules of iWARP.
func (f *Facts) IWARP() bool { return f.Device.Features&driver.FeatureIWARP != 0 }

// findAddr returns the first of the host's addresses on which a device's connection
// manager can listen, or the zero value. An iWARP GID is no IP address.
func findAddr(device iface.Provider) netip.Addr {
	ref, err := iface.Query(device, cmdriver.Def, iface.V(1, 0))
	if err != nil {
		return netip.Addr{}
	}
	defer ref.Release()
	all, _ := net.InterfaceAddrs() // without them, the cases that connect say what is missing
	var addrs []netip.Addr
	for _, each := range all {
		prefix, err := netip.ParsePrefix(each.String())
		if err == nil && !prefix.Addr().IsLinkLocalUnicast() {
			addrs = append(addrs, prefix.Addr())
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare) // IPv4 first
	for _, addr := range addrs {
		id, err := ref.Table.Listen(cmdriver.ListenConfig{Local: netip.AddrPortFrom(addr, 0), Protocol: cmdriver.ProtocolTCP, Backlog: 1})
		if err == nil && ref.Table.Close(id.Handle) == nil {
			return addr
		}
	}
	return netip.Addr{}
}
