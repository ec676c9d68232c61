package cm

import (
	"bytes"
	"net"
	"net/netip"
	"slices"

	"github.com/verbena/verbena/internal/netwatch"
	"github.com/verbena/verbena/verbs"
)

// unfitError is why a device that did open cannot make connections. It holds up the
// search for a device only if the address is its own.
type unfitError struct {
	error
	hasAddr bool
}

func (e *unfitError) Unwrap() error { return e.error }

// hasAddress reports whether a device has local, or for a wildcard any of the host's
// addresses, without asking its connection manager.
func hasAddress(hca *verbs.Context, local netip.Addr) bool {
	if local.IsLoopback() {
		return false
	}
	device, err := hca.QueryDevice()
	if err != nil {
		return false
	}
	var gids []verbs.GIDEntry
	for i := range device.Ports {
		entries, _ := hca.QueryGIDs(i + 1) // a port that does not answer has none
		gids = append(gids, entries...)
	}
	links, _ := listLinks() // without them, the GIDs may still tell
	for _, link := range links {
		if link.Loopback {
			continue
		}
		for _, addr := range link.Addrs {
			if !local.IsUnspecified() && addr != local.WithZone("") {
				continue
			}
			if slices.ContainsFunc(gids, func(e verbs.GIDEntry) bool { return standsFor(e, link, addr) }) {
				return true
			}
		}
	}
	return slices.ContainsFunc(gids, func(e verbs.GIDEntry) bool { return !local.IsUnspecified() && e.GID.Addr() == local.WithZone("") })
}

// listLinks is a variable for tests, as watchLinks is.
var listLinks = netwatch.List

// standsFor reports whether a GID is that of an address of a link. On RoCE it is the
// address, on iWARP it starts with the MAC address, and the hardware address of
// IPoIB ends with the port's GUID.
func standsFor(e verbs.GIDEntry, link netwatch.Link, addr netip.Addr) bool {
	const macLen, ipoibLen, guidLen = 6, 20, 8
	if e.GID.Addr() == addr {
		return true
	}
	switch hardware := hardwareAddress(link); len(hardware) {
	case macLen:
		return !e.GID.IsZero() && bytes.HasPrefix(e.GID[:], hardware)
	case ipoibLen:
		return bytes.HasSuffix(hardware, e.GID[guidLen:])
	}
	return false
}

func hardwareAddress(link netwatch.Link) []byte {
	netdev, err := net.InterfaceByIndex(link.Index)
	if err != nil {
		return nil
	}
	return netdev.HardwareAddr
}
