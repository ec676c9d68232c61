//go:build linux

package rdmacm

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strconv"
	"syscall"
)

// Where struct sockaddr_in and struct sockaddr_in6 have their fields.
const (
	portAt  = 2
	ipv4At  = 4
	ipv6At  = 8
	scopeAt = 24
)

func (s *sockaddr) family() uint16 { return binary.NativeEndian.Uint16(s[:]) }

func (s *sockaddr) addrPort() (netip.AddrPort, error) {
	var addr netip.Addr
	switch s.family() {
	case syscall.AF_INET:
		addr = netip.AddrFrom4([4]byte(s[ipv4At:]))
	case syscall.AF_INET6:
		addr = netip.AddrFrom16([16]byte(s[ipv6At:])).Unmap()
		if scope := binary.NativeEndian.Uint32(s[scopeAt:]); scope != 0 && addr.IsLinkLocalUnicast() {
			addr = addr.WithZone(strconv.FormatUint(uint64(scope), 10))
		}
	default:
		return netip.AddrPort{}, syscall.EINVAL
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(s[portAt:])), nil
}

func sockaddrOf(a netip.AddrPort) (s sockaddr) {
	addr := a.Addr()
	switch {
	case addr.Is4():
		binary.NativeEndian.PutUint16(s[:], syscall.AF_INET)
		copy(s[ipv4At:], addr.AsSlice())
	case addr.Is6():
		binary.NativeEndian.PutUint16(s[:], syscall.AF_INET6)
		copy(s[ipv6At:], addr.AsSlice())
		binary.NativeEndian.PutUint32(s[scopeAt:], scopeOf(addr.Zone()))
	}
	binary.BigEndian.PutUint16(s[portAt:], a.Port())
	return s
}

// scopeOf returns 0 for no zone, and for an interface that has gone.
func scopeOf(zone string) uint32 {
	index, err := strconv.ParseUint(zone, 10, 32)
	if err == nil || zone == "" {
		return uint32(index)
	}
	netdev, err := net.InterfaceByName(zone)
	if err != nil {
		return 0
	}
	return uint32(netdev.Index)
}

// thisHostIfWildcard returns where a connection to a wildcard leads, as with TCP.
func thisHostIfWildcard(a netip.AddrPort) netip.AddrPort {
	switch a.Addr() {
	case netip.IPv4Unspecified():
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), a.Port())
	case netip.IPv6Unspecified():
		return netip.AddrPortFrom(netip.IPv6Loopback(), a.Port())
	}
	return a
}
