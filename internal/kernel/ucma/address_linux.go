package ucma

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// Where struct sockaddr_in and struct sockaddr_in6 have their fields.
const (
	portAt  = 2
	ipv4At  = 4
	ipv6At  = 8
	scopeAt = 24
)

// set stores an address, and returns its size. The zero address has size 0.
func (s *sockaddr) set(a netip.AddrPort) (size uint16, err error) {
	addr := a.Addr()
	if !addr.IsValid() {
		return 0, nil
	}
	binary.BigEndian.PutUint16(s[portAt:], a.Port())
	if addr.Is4() {
		binary.NativeEndian.PutUint16(s[:], unix.AF_INET)
		copy(s[ipv4At:], addr.AsSlice())
		return unix.SizeofSockaddrInet4, nil
	}
	scope, err := scopeOf(addr.Zone())
	binary.NativeEndian.PutUint16(s[:], unix.AF_INET6)
	copy(s[ipv6At:], addr.AsSlice())
	binary.NativeEndian.PutUint32(s[scopeAt:], scope)
	return unix.SizeofSockaddrInet6, err
}

func scopeOf(zone string) (uint32, error) {
	if zone == "" {
		return 0, nil
	}
	netdev, err := net.InterfaceByName(zone)
	if err == nil {
		return uint32(netdev.Index), nil
	}
	if index, err := strconv.ParseUint(zone, 10, 32); err == nil {
		return uint32(index), nil
	}
	return 0, fmt.Errorf("%w: zone %q: %w", driver.ErrInvalid, zone, err)
}

// zoneOf names an interface as package net does.
func zoneOf(scope uint32) string {
	netdev, err := net.InterfaceByIndex(int(scope))
	if err != nil {
		return strconv.FormatUint(uint64(scope), 10)
	}
	return netdev.Name
}

func (s *sockaddr) addrPort() netip.AddrPort {
	var addr netip.Addr
	switch binary.NativeEndian.Uint16(s[:]) {
	case unix.AF_INET:
		addr = netip.AddrFrom4([4]byte(s[ipv4At:]))
	case unix.AF_INET6:
		addr = netip.AddrFrom16([16]byte(s[ipv6At:]))
		if scope := binary.NativeEndian.Uint32(s[scopeAt:]); scope != 0 && addr.IsLinkLocalUnicast() {
			addr = addr.WithZone(zoneOf(scope))
		}
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(s[portAt:]))
}

func pathOf(a *abi.AHAttr) verbs.AHAttr {
	path := verbs.AHAttr{Port: a.PortNum, LID: a.DLID, ServiceLevel: a.SL, PathBits: a.SrcPathBits, StaticRate: a.StaticRate}
	if a.IsGlobal != 0 {
		path.GID, path.GIDIndex = a.GRH.DGID, int(a.GRH.SGIDIndex)
		path.HopLimit, path.TrafficClass, path.FlowLabel = a.GRH.HopLimit, a.GRH.TrafficClass, a.GRH.FlowLabel
	}
	return path
}
