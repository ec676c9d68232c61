package gsi

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/verbena/verbena/cm/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

var (
	ipv4Loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	// allIPv6 is the wildcard of a listener with IPv6Only. Programs never see it.
	allIPv6 = netip.IPv6Unspecified().WithZone("only")
)

// owns reports whether an ID may use addr as its own on this device. A device on
// loopback stands for all of it, in both IP versions.
func (m *Machine) owns(id *ID, addr netip.Addr) bool {
	own, bare := m.port.Addr.Addr(), addr.WithZone("")
	return bare == own && m.inZone(addr) || addr.IsLoopback() && own.IsLoopback() ||
		id.anyHostAddr && slices.Contains(m.port.HostAddrs(), bare)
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
	switch addr {
	case netip.IPv6Unspecified():
		return true
	case allIPv6:
		return destination.Is6()
	case netip.IPv4Unspecified():
		return destination.Is4()
	}
	return addr.WithZone("") == destination.WithZone("")
}

// overlap reports whether some request would be for the listeners of both addresses.
func overlap(a, b netip.Addr) bool { return covers(a, b) || covers(b, a) }

// claim returns the ID's local address as covers takes it.
func (id *ID) claim() netip.Addr {
	if id.ipv6Only && id.local.Addr() == netip.IPv6Unspecified() {
		return allIPv6
	}
	return id.local.Addr()
}

// bind gives the ID a local address, and a free port if local has none.
func (m *Machine) bind(id *ID, local netip.AddrPort) error {
	if id.layout > driver.LayoutIBAL {
		return fmt.Errorf("%w: there is no header layout %d", driver.ErrInvalid, id.layout)
	}
	addr := local.Addr()
	if !addr.IsUnspecified() && !m.owns(id, addr) {
		return fmt.Errorf("%w: this device has %v, not %v", driver.ErrNoRoute, m.zoned(m.port.Addr).Addr(), addr)
	}
	excludes := func(other *ID) bool { return overlap(id.claim(), other.claim()) && (!id.reusePort || !other.reusePort) }
	take := func(port uint16) bool {
		service := id.protocol.Service(port)
		id.local = m.zoned(netip.AddrPortFrom(addr, port))
		// A free port is one that nobody has, whether or not they would share it.
		if slices.ContainsFunc(m.bound[service], excludes) || local.Port() == 0 && id.reusePort && len(m.bound[service]) > 0 {
			return false
		}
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
	config.ReusePort = false
	id, err := m.Bind(config)
	if err != nil {
		return nil, err
	}
	id.state, id.backlog = listening, config.Backlog
	return id, nil
}

// Bind returns an ID that holds a port.
func (m *Machine) Bind(config driver.ListenConfig) (*ID, error) {
	own := m.port.Addr.Addr()
	if config.Local.Addr() == netip.IPv4Unspecified() && own.Is6() && !own.IsLoopback() {
		return nil, fmt.Errorf("%w: this device has %v, and no IPv4 address", driver.ErrNoRoute, own)
	}
	id := m.newID(config.Protocol, config.Layout)
	id.state = holding
	id.ipv6Only = config.IPv6Only
	id.reusePort = config.ReusePort
	id.anyHostAddr = config.AnyHostAddr && own.IsLoopback()
	if err := id.setType(config.Type, xrc.TypeRecv); err != nil {
		return nil, err
	}
	return id, m.bind(id, config.Local)
}

// Route returns an ID for Connect.
func (m *Machine) Route(config driver.RouteConfig) (*ID, error) {
	id := m.newID(config.Protocol, config.Layout)
	id.remote = m.zoned(config.Remote)
	id.reusePort = config.ReusePort
	id.anyHostAddr = config.AnyHostAddr && m.port.Addr.Addr().IsLoopback()
	if config.TrafficClass != nil {
		id.trafficClass = *config.TrafficClass
	}
	if config.Timeout != nil {
		id.timeout = new(*config.Timeout)
	}
	if err := id.setType(config.Type, xrc.TypeSend); err != nil {
		return nil, err
	}
	if id.namesGroup() {
		id.state = holding
	}
	local, err := m.source(id, config.Local.Addr(), config.Remote.Addr())
	if err != nil {
		return nil, err
	}
	return id, m.bind(id, netip.AddrPortFrom(local, config.Local.Port()))
}

func (id *ID) namesGroup() bool { return id.isLookup() && id.remote.Addr().IsMulticast() }

// source returns the address from which the ID reaches remote: local, if that names one.
func (m *Machine) source(id *ID, local, remote netip.Addr) (netip.Addr, error) {
	own := m.port.Addr.Addr()
	switch {
	case own.IsLoopback() && !id.namesGroup() && !m.owns(id, remote):
		return local, fmt.Errorf("%w: this device is on loopback (%v), which does not lead to %v", driver.ErrNoRoute, own, remote)
	case !own.IsLoopback() && own.Is4() != remote.Is4():
		return local, fmt.Errorf("%w: this device has %v and the peer has %v, of another IP version", driver.ErrNoRoute, own, remote)
	case !m.inZone(remote):
		return local, fmt.Errorf("%w: this device is on interface %s, which does not lead to %v", driver.ErrNoRoute, m.port.Zone, remote)
	case local.IsValid() && !local.IsUnspecified():
	case !own.IsLoopback():
		local = own
	case id.anyHostAddr && !id.namesGroup():
		local = remote
	case remote.Is4():
		local = ipv4Loopback
	default:
		local = netip.IPv6Loopback()
	}
	if local.Is4() != remote.Is4() {
		return local, fmt.Errorf("%w: %v and %v are not of one IP version", driver.ErrInvalid, local, remote)
	}
	return local, nil
}

// Join returns a membership. The device tells the network only when a QP is attached,
// so a member that only sends is like any other.
func (m *Machine) Join(config driver.JoinConfig) (driver.Group, error) {
	own, group := m.port.Addr.Addr(), config.Group
	switch {
	case !group.IsMulticast():
		return driver.Group{}, fmt.Errorf("%w: %v is not a multicast address", driver.ErrInvalid, group)
	case group.Is4() != own.Is4():
		return driver.Group{}, fmt.Errorf("%w: this device has %v and the group is %v, of another IP version", driver.ErrNoRoute, own, group)
	case !m.port.Multicast:
		return driver.Group{}, fmt.Errorf("this device has no multicast: %w", errors.ErrUnsupported)
	}
	id, err := m.Route(driver.RouteConfig{
		Local: netip.AddrPortFrom(config.Local, 0), Remote: netip.AddrPortFrom(group, 0),
		Protocol: driver.ProtocolUDP, AnyHostAddr: config.AnyHostAddr,
	})
	if err != nil {
		return driver.Group{}, err
	}
	id.peer = netip.AddrPortFrom(group.WithZone(""), RoCEPort)
	return driver.Group{ID: id.Describe(), Attr: verbs.QPAttr{Path: id.path(), RemoteQPN: verbs.MulticastQPN, QKey: driver.QKey}}, nil
}
