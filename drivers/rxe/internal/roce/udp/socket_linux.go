package udp

import (
	"errors"
	"fmt"
	"net/netip"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/drivers/rxe/internal/watch"
	"github.com/verbena/verbena/internal/ownfd"
	"github.com/verbena/verbena/verbs/driver"
)

// socket is the one that receives, with those that send. It is armed in its watch only
// while nobody polls it.
type socket struct {
	fd            descriptor
	borrowed      bool // fd is the caller's to close
	is4           bool
	scope         uint32
	receiveBuffer int
	labels        bool // the kernel takes flow labels

	watch   *watch.Set
	watched bool // fd is in it
	ready   func()

	sources     sources
	bounces     bounces
	classes     classes
	diagnostics diagnostics

	out   [maxBatches]message
	sends [maxBatches]mmsghdr
	in    inbox
}

// descriptor is that of a UDP socket which does not block.
type descriptor int

func newDescriptor(is4 bool) (descriptor, error) {
	family := unix.AF_INET6
	if is4 {
		family = unix.AF_INET
	}
	fd, err := ownfd.Keep(unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))
	if err != nil {
		return -1, fmt.Errorf("open a UDP socket: %w", err)
	}
	return descriptor(fd), nil
}

func (fd descriptor) set(level, option, value int) error {
	return unix.SetsockoptInt(int(fd), level, option, value)
}

func (fd descriptor) bind(addr netip.AddrPort, scope uint32) error {
	if addr.Addr().Is4() {
		return unix.Bind(int(fd), &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())})
	}
	return unix.Bind(int(fd), &unix.SockaddrInet6{Addr: addr.Addr().As16(), Port: int(addr.Port()), ZoneId: scope})
}

func (fd descriptor) close() { _ = unix.Close(int(fd)) } // it holds nothing that could be lost

// openSocket binds a socket, unless the caller has one.
func openSocket(config *Config) (*socket, error) {
	addr := config.Addr.Addr()
	s := &socket{is4: addr.Is4(), labels: !addr.Is4(), scope: uint32(config.Interface), ready: config.Ready}
	s.bounces.report = config.Bounced
	var err error
	if config.Socket != nil {
		s.fd = descriptor(*config.Socket)
		s.borrowed = true
	} else {
		s.fd, err = newDescriptor(s.is4)
	}
	if err != nil {
		return nil, err
	}
	s.watch, err = watch.New(s.woken)
	if err != nil {
		s.closeDescriptors()
		return nil, err
	}
	if err := s.bind(config); err != nil {
		<-s.close() // it was never armed, so no call of Ready is running
		return nil, err
	}
	s.in.init()
	if !addr.IsMulticast() {
		s.initSources(netip.AddrPortFrom(addr.WithZone(""), config.Addr.Port()))
	}
	return s, nil
}

// woken runs in the watch's goroutine.
func (s *socket) woken(events []unix.EpollEvent) {
	for _, event := range events {
		if event.Events&unix.EPOLLERR != 0 {
			s.bounces.signalled.Store(true)
		}
	}
	s.ready()
}

func (s *socket) bind(config *Config) error {
	addr := config.Addr.Addr()
	// The kernel doubles this size, and caps it without an error. What counts is read below.
	_ = s.fd.set(unix.SOL_SOCKET, unix.SO_RCVBUF, config.ReceiveBuffer/2)
	errs := []error{s.prepareToSend(s.fd)}
	if addr.IsMulticast() {
		errs = append(errs, s.fd.set(unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), s.join(addr))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("set up the UDP socket for %v: %w", config.Addr, err)
	}
	_ = s.fd.set(unix.IPPROTO_UDP, unix.UDP_GRO, 1) // without it, packets arrive one by one
	s.reportClasses(true)
	if !s.is4 {
		_ = s.fd.set(unix.IPPROTO_UDP, unix.UDP_NO_CHECK6_RX, 1) // NICs and the kernel's rxe send no UDP checksum
	}
	if !s.borrowed {
		if err := s.fd.bind(config.Addr, s.scope); err != nil {
			return fmt.Errorf("bind %v: %w", config.Addr, err)
		}
	}
	var err error
	s.receiveBuffer, err = unix.GetsockoptInt(int(s.fd), unix.SOL_SOCKET, unix.SO_RCVBUF)
	return err
}

// prepareToSend fails only for what the ICRC depends on.
func (s *socket) prepareToSend(fd descriptor) error {
	// Without these, the system's defaults hold, and HasMulticast is false.
	_ = fd.set(unix.SOL_SOCKET, unix.SO_SNDBUF, 4<<20)
	_ = s.prepareMulticast(fd)
	if s.is4 {
		_ = fd.set(unix.IPPROTO_IP, unix.IP_TTL, defaultHopLimit)
		return fd.set(unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DO)
	}
	_ = fd.set(unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, defaultHopLimit)
	_ = fd.set(unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER, unix.IPV6_PMTUDISC_DO)
	return nil
}

// canSegment reads the option too, since a sandbox may pretend to set any.
func (s *socket) canSegment() bool {
	_, err := unix.GetsockoptInt(int(s.fd), unix.IPPROTO_UDP, unix.UDP_SEGMENT)
	return err == nil && s.fd.set(unix.IPPROTO_UDP, unix.UDP_SEGMENT, 0) == nil
}

// label returns the flow label for the packets of a route. With 0, the kernel may make
// one up from the ports.
func (s *socket) label(route *wire.Route) uint32 {
	if !s.labels || route.Flow >= wire.NoLabel {
		return 0
	}
	return route.Flow
}

func (s *socket) wantIPHeader() {
	s.classes.always = true
	s.reportClasses(true)
	// If these fail, the header that UD receivers see has zeros there.
	if s.is4 {
		_ = s.fd.set(unix.IPPROTO_IP, unix.IP_RECVTTL, 1)
	} else {
		_ = s.fd.set(unix.IPPROTO_IPV6, unix.IPV6_RECVHOPLIMIT, 1)
		_ = s.fd.set(unix.IPPROTO_IPV6, ipv6FlowInfo, 1)
	}
}

func (s *socket) addCounters(c driver.Counters) {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	// The kernel writes at most size bytes; on failure the count stays 0.
	_, _, _ = unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(s.fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	c["drop_socket_overflow"] += uint64(info[unix.SK_MEMINFO_DROPS])
	c["icmp_errors"] += s.bounces.icmpErrors
}

// arm also waits for room in a source that is full, if there is one.
func (s *socket) arm(full *source) {
	op, events := unix.EPOLL_CTL_ADD, uint32(unix.EPOLLIN|unix.EPOLLONESHOT)
	if s.watched {
		op = unix.EPOLL_CTL_MOD
	}
	if full == &s.sources.own {
		events |= unix.EPOLLOUT
		full = nil
	}
	s.watched = s.watch.Control(op, int(s.fd), events) == nil
	switch {
	case !s.watchSources(full) || !s.watched:
		// Adding fails only while the kernel is out of memory or of watches. The owner
		// then polls when it is called, and arms again.
		time.AfterFunc(time.Millisecond, s.ready)
	case s.bounces.waiting():
		time.AfterFunc(0, s.ready)
	}
}

func (s *socket) disarm() {
	if s.watched {
		s.watched = s.watch.Control(unix.EPOLL_CTL_DEL, int(s.fd), 0) != nil
	}
}

func (s *socket) close() <-chan struct{} {
	stopped := s.watch.Close()
	s.closeDescriptors()
	return stopped
}

func (s *socket) closeDescriptors() {
	s.closeSources()
	s.diagnostics.close()
	if !s.borrowed {
		s.fd.close()
	}
}
