package gsi

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/verbena/verbena/cm/driver"
)

// owns reports whether programs may use addr as their own on this device. A
// device on loopback stands for all of it, in both IP versions.
func (m *Machine) owns(addr netip.Addr) bool {
	own := m.port.Addr.Addr()
	return addr.WithZone("") == own && m.inZone(addr) || addr.IsLoopback() && own.IsLoopback()
}

// inZone is false for a link-local address on another interface than the device's.
func (m *Machine) inZone(addr netip.Addr) bool {
	zone := addr.Zone()
	return zone == "" || m.port.Zone == "" || zone == m.port.Zone || zone == strconv.Itoa(m.port.Scope)
}

// zoned gives a link-local address the zone of the device.
func (m *Machine) zoned(addr netip.AddrPort) netip.AddrPort {
	if ip := addr.Addr(); ip.IsLinkLocalUnicast() && m.port.Zone != "" {
		return netip.AddrPortFrom(ip.WithZone(m.port.Zone), addr.Port())
	}
	return addr
}

// covers reports whether a listener on addr gets the requests for destination.
func covers(addr, destination netip.Addr) bool {
	return addr.WithZone("") == destination.WithZone("") || addr.IsUnspecified() && (addr.Is6() || destination.Is4())
}

// bind gives the ID a local address, and a free port if local has none.
func (m *Machine) bind(id *ID, local netip.AddrPort) error {
	if id.layout > driver.LayoutIBAL {
		return fmt.Errorf("%w: there is no header layout %d", driver.ErrInvalid, id.layout)
	}
	addr := local.Addr()
	if !addr.IsUnspecified() && !m.owns(addr) {
		return fmt.Errorf("%w: this device has %v, not %v", driver.ErrNoRoute, m.zoned(m.port.Addr).Addr(), addr)
	}
	take := func(port uint16) bool {
		service := id.protocol.Service(port)
		if slices.ContainsFunc(m.bound[service], func(o *ID) bool { return covers(addr, o.local.Addr()) || covers(o.local.Addr(), addr) }) {
			return false
		}
		id.local = m.zoned(netip.AddrPortFrom(addr, port))
		m.bound[service] = append(m.bound[service], id)
		return true
	}
	if local.Port() != 0 {
		if !take(local.Port()) {
			return driver.ErrAddrInUse
		}
		return nil
	}
	const count = lastFreePort - firstFreePort + 1
	start := m.random() % count
	for i := range uint64(count) {
		if take(uint16(firstFreePort + (start+i)%count)) {
			return nil
		}
	}
	return fmt.Errorf("%w: all %d ports from %d to %d are in use", driver.ErrLimit, count, firstFreePort, lastFreePort)
}

func (m *Machine) unbind(id *ID) {
	service := id.service()
	m.bound[service] = slices.DeleteFunc(m.bound[service], func(o *ID) bool { return o == id })
	if len(m.bound[service]) == 0 {
		delete(m.bound, service)
	}
}

// Listen returns a listener.
func (m *Machine) Listen(config driver.ListenConfig) (*ID, error) {
	if config.Backlog < 1 {
		return nil, fmt.Errorf("%w: the backlog is %d", driver.ErrInvalid, config.Backlog)
	}
	if config.Local.Addr() == netip.IPv4Unspecified() && !m.owns(netip.IPv6Loopback()) && m.port.Addr.Addr().Is6() {
		return nil, fmt.Errorf("%w: this device has %v, and no IPv4 address", driver.ErrNoRoute, m.port.Addr.Addr())
	}
	id := m.newID(config.Protocol, config.Layout)
	id.state, id.backlog = listening, config.Backlog
	return id, m.bind(id, config.Local)
}

// Route returns an ID for Connect.
func (m *Machine) Route(config driver.RouteConfig) (*ID, error) {
	own, remote := m.port.Addr.Addr(), config.Remote.Addr()
	local := config.Local.Addr()
	switch {
	case own.IsLoopback() && !remote.IsLoopback():
		return nil, fmt.Errorf("%w: this device is on loopback (%v), which does not lead to %v", driver.ErrNoRoute, own, remote)
	case !own.IsLoopback() && own.Is4() != remote.Is4():
		return nil, fmt.Errorf("%w: this device has %v and the peer has %v, of another IP version", driver.ErrNoRoute, own, remote)
	case !m.inZone(remote):
		return nil, fmt.Errorf("%w: this device is on interface %s, which does not lead to %v", driver.ErrNoRoute, m.port.Zone, remote)
	case local.IsValid() && !local.IsUnspecified():
	case !own.IsLoopback():
		local = own
	case remote.Is4():
		local = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	default:
		local = netip.IPv6Loopback()
	}
	if local.Is4() != remote.Is4() {
		return nil, fmt.Errorf("%w: %v and %v are not of one IP version", driver.ErrInvalid, local, remote)
	}
	id := m.newID(config.Protocol, config.Layout)
	id.remote = m.zoned(config.Remote)
	if config.TrafficClass != nil {
		id.trafficClass = *config.TrafficClass
	}
	if config.Timeout != nil {
		id.timeout = new(*config.Timeout)
	}
	return id, m.bind(id, netip.AddrPortFrom(local, config.Local.Port()))
}
