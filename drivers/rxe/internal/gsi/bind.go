package gsi

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/verbena/verbena/cm/driver"
)

// owns reports whether programs may use addr as their own on this device. A
// device on loopback stands for all of it, in both IP versions.
func (m *Machine) owns(addr netip.Addr) bool {
	own := m.port.Addr.Addr()
	return addr.WithZone("") == own.WithZone("") || addr.IsLoopback() && own.IsLoopback()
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
		return fmt.Errorf("%w: this device has %v, not %v", driver.ErrNoRoute, m.port.Addr.Addr(), addr)
	}
	take := func(port uint16) bool {
		service := id.protocol.Service(port)
		if slices.ContainsFunc(m.bound[service], func(o *ID) bool { return covers(addr, o.local.Addr()) || covers(o.local.Addr(), addr) }) {
			return false
		}
		id.local, m.bound[service] = netip.AddrPortFrom(addr, port), append(m.bound[service], id)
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
	service := id.protocol.Service(id.local.Port())
	if m.bound[service] = slices.DeleteFunc(m.bound[service], func(o *ID) bool { return o == id }); len(m.bound[service]) == 0 {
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
	id := newID(config.Protocol, config.Layout)
	id.state, id.backlog = listening, config.Backlog
	return id, m.bind(id, config.Local)
}

// Route returns an ID for Connect. peer is the device that has the remote address.
func (m *Machine) Route(config driver.RouteConfig, peer netip.AddrPort) (*ID, error) {
	own, remote := m.port.Addr.Addr(), config.Remote.Addr()
	local := config.Local.Addr()
	switch {
	case own.IsLoopback() && !remote.IsLoopback():
		return nil, fmt.Errorf("%w: this device is on loopback (%v), which does not lead to %v", driver.ErrNoRoute, own, remote)
	case own.Is4() != peer.Addr().Is4():
		return nil, fmt.Errorf("%w: this device has %v and the peer's has %v, of another IP version", driver.ErrNoRoute, own, peer.Addr())
	case local.IsValid() && !local.IsUnspecified():
	case own.Is4() == remote.Is4():
		local = own
	default:
		local = remote // loopback, in the other IP version
	}
	if local.Is4() != remote.Is4() {
		return nil, fmt.Errorf("%w: %v and %v are not of one IP version", driver.ErrInvalid, local, remote)
	}
	id := newID(config.Protocol, config.Layout)
	id.remote, id.peer = config.Remote, peer
	id.attr.Path, id.attr.MTU, id.attr.Timeout = m.pathTo(peer, 0), m.port.MTU, ackTimeoutCode
	if config.TrafficClass != nil {
		id.attr.Path.TrafficClass = *config.TrafficClass
	}
	if config.Timeout != nil {
		id.attr.Timeout = *config.Timeout
	}
	return id, m.bind(id, netip.AddrPortFrom(local, config.Local.Port()))
}
