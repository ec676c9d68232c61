package udp

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"
)

// HasMulticast reports whether a link with that configuration can send to groups, and
// Open takes the address of one. Emulators and sandboxes lack some of the options.
func HasMulticast(config *Config) bool {
	s := &socket{is4: config.Addr.Addr().Is4(), scope: uint32(config.Interface)}
	fd, err := newDescriptor(s.is4)
	if err != nil {
		return false
	}
	defer fd.close()
	return s.prepareMulticast(fd) == nil && (!s.is4 || fd.set(unix.IPPROTO_IP, unix.IP_MULTICAST_ALL, 0) == nil)
}

func (s *socket) prepareMulticast(fd descriptor) error {
	if s.is4 {
		return errors.Join(fd.set(unix.IPPROTO_IP, unix.IP_MULTICAST_TTL, defaultHopLimit),
			unix.SetsockoptIPMreqn(int(fd), unix.IPPROTO_IP, unix.IP_MULTICAST_IF, &unix.IPMreqn{Ifindex: int32(s.scope)}))
	}
	return errors.Join(fd.set(unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS, defaultHopLimit),
		fd.set(unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_IF, int(s.scope)))
}

func (s *socket) join(group netip.Addr) error {
	if s.is4 {
		return errors.Join(s.fd.set(unix.IPPROTO_IP, unix.IP_MULTICAST_ALL, 0),
			unix.SetsockoptIPMreqn(int(s.fd), unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP, &unix.IPMreqn{Multiaddr: group.As4(), Ifindex: int32(s.scope)}))
	}
	return unix.SetsockoptIPv6Mreq(int(s.fd), unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP, &unix.IPv6Mreq{Multiaddr: group.As16(), Interface: s.scope})
}
