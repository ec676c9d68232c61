package udp

import (
	"errors"
	"fmt"
	"net/netip"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/watch"
)

// HasMulticast tells whether Open takes the address of a group.
const HasMulticast = true

// socket is armed in its watch only while nobody polls it.
type socket struct {
	fd            int
	borrowed      bool // fd is the caller's to close
	is4           bool
	scope         uint32
	receiveBuffer int
	lastError     unix.Errno

	watch   *watch.Set
	watched bool // the socket is in it
	ready   func()

	out   [maxBatches]message
	sends [maxBatches]mmsghdr
	in    inbox
}

// openSocket binds a socket, unless the caller has one.
func openSocket(config *Config) (*socket, error) {
	s := &socket{is4: config.Addr.Addr().Is4(), scope: uint32(config.Interface), ready: config.Ready}
	family := unix.AF_INET6
	if s.is4 {
		family = unix.AF_INET
	}
	var err error
	if config.Socket != nil {
		s.fd = *config.Socket
		s.borrowed = true
	} else {
		s.fd, err = unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("open a UDP socket: %w", err)
	}
	s.watch, err = watch.New(func([]unix.EpollEvent) { s.ready() })
	if err != nil {
		s.closeDescriptor()
		return nil, err
	}
	if err := s.bind(config); err != nil {
		<-s.close() // it was never armed, so no call of Ready is running
		return nil, err
	}
	s.in.init()
	return s, nil
}

func (s *socket) set(level, option, value int) error {
	return unix.SetsockoptInt(s.fd, level, option, value)
}

func (s *socket) bind(config *Config) error {
	addr := config.Addr.Addr()
	// The kernel doubles these sizes, and caps them without an error.
	errs := []error{s.set(unix.SOL_SOCKET, unix.SO_RCVBUF, config.ReceiveBuffer/2), s.set(unix.SOL_SOCKET, unix.SO_SNDBUF, 4<<20)}
	if addr.IsMulticast() {
		errs = append(errs, s.set(unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), s.join(addr))
	}
	var local unix.Sockaddr
	if s.is4 {
		local = &unix.SockaddrInet4{Addr: addr.As4(), Port: int(config.Addr.Port())}
		errs = append(errs, s.set(unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DO),
			s.set(unix.IPPROTO_IP, unix.IP_TTL, defaultHopLimit), s.set(unix.IPPROTO_IP, unix.IP_MULTICAST_TTL, defaultHopLimit),
			unix.SetsockoptIPMreqn(s.fd, unix.IPPROTO_IP, unix.IP_MULTICAST_IF, &unix.IPMreqn{Ifindex: int32(s.scope)}))
	} else {
		local = &unix.SockaddrInet6{Addr: addr.As16(), Port: int(config.Addr.Port()), ZoneId: s.scope}
		errs = append(errs, s.set(unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER, unix.IPV6_PMTUDISC_DO),
			s.set(unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, defaultHopLimit), s.set(unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS, defaultHopLimit),
			s.set(unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_IF, int(s.scope)),
			// NICs and the kernel's rxe send no UDP checksum.
			s.set(unix.IPPROTO_UDP, unix.UDP_NO_CHECK6_RX, 1))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("set up the UDP socket for %v: %w", config.Addr, err)
	}
	_ = s.set(unix.IPPROTO_UDP, unix.UDP_GRO, 1) // without it, packets arrive one by one
	if !s.borrowed {
		if err := unix.Bind(s.fd, local); err != nil {
			return fmt.Errorf("bind %v: %w", config.Addr, err)
		}
	}
	var err error
	s.receiveBuffer, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	return err
}

func (s *socket) join(group netip.Addr) error {
	if s.is4 {
		return errors.Join(s.set(unix.IPPROTO_IP, unix.IP_MULTICAST_ALL, 0),
			unix.SetsockoptIPMreqn(s.fd, unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP, &unix.IPMreqn{Multiaddr: group.As4(), Ifindex: int32(s.scope)}))
	}
	return unix.SetsockoptIPv6Mreq(s.fd, unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP, &unix.IPv6Mreq{Multiaddr: group.As16(), Interface: s.scope})
}

func (s *socket) canSegment() bool { return s.set(unix.IPPROTO_UDP, unix.UDP_SEGMENT, 0) == nil }

// refusedSegments reports whether the last send may have failed for being a batch.
func (s *socket) refusedSegments() bool { return s.lastError == unix.EIO || s.lastError == unix.EINVAL }

// full reports whether the last send failed for want of room.
func (s *socket) full() bool { return s.lastError == unix.EAGAIN }

func (s *socket) wantIPHeader() {
	// If these fail, the header that UD receivers see has zeros there.
	if s.is4 {
		_, _ = s.set(unix.IPPROTO_IP, unix.IP_RECVTOS, 1), s.set(unix.IPPROTO_IP, unix.IP_RECVTTL, 1)
	} else {
		_, _ = s.set(unix.IPPROTO_IPV6, unix.IPV6_RECVTCLASS, 1), s.set(unix.IPPROTO_IPV6, unix.IPV6_RECVHOPLIMIT, 1)
	}
}

// drops returns how many datagrams found the receive buffer full.
func (s *socket) drops() uint64 {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	// The kernel writes at most size bytes; on failure the count stays 0.
	_, _, _ = unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(s.fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return uint64(info[unix.SK_MEMINFO_DROPS])
}

func (s *socket) arm(writable bool) {
	op, events := unix.EPOLL_CTL_ADD, uint32(unix.EPOLLIN|unix.EPOLLONESHOT)
	if s.watched {
		op = unix.EPOLL_CTL_MOD
	}
	if writable {
		events |= unix.EPOLLOUT
	}
	s.watched = s.watch.Control(op, s.fd, events) == nil
	if !s.watched {
		// Adding fails only while the kernel is out of memory or of watches. The owner
		// then polls when it is called, and arms again.
		time.AfterFunc(time.Millisecond, s.ready)
	}
}

func (s *socket) disarm() {
	if s.watched {
		s.watched = s.watch.Control(unix.EPOLL_CTL_DEL, s.fd, 0) != nil
	}
}

func (s *socket) close() <-chan struct{} {
	stopped := s.watch.Close()
	s.closeDescriptor()
	return stopped
}

func (s *socket) closeDescriptor() {
	if !s.borrowed {
		_ = unix.Close(s.fd) // it holds nothing that could be lost
	}
}
