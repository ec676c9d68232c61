package udp

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"structs"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

const (
	// inboxLen datagrams are read at once. With UDP_GRO each has up to 64 KiB.
	inboxLen    = 4
	datagramLen = 1 << 16

	// ipv6FlowInfo is IPV6_FLOWINFO, which package unix lacks.
	ipv6FlowInfo = 11
)

// mmsghdr is the kernel's struct of that name.
type mmsghdr struct {
	_      structs.HostLayout
	header unix.Msghdr
	length uint32
}

// control is a control message that carries an int.
type control struct {
	_      structs.HostLayout
	header unix.Cmsghdr
	data   [4]byte
}

// message is what one mmsghdr points to.
type message struct {
	name     unix.RawSockaddrInet6 // or the shorter RawSockaddrInet4
	iov      unix.Iovec
	controls [4]control
}

func (m *message) point(h *unix.Msghdr, data []byte, controls int) {
	m.iov.Base = &data[0]
	m.iov.SetLen(len(data))
	// The kernel reads these as bytes.
	h.Name, h.Namelen = (*byte)(unsafe.Pointer(&m.name)), unix.SizeofSockaddrInet6
	h.Iov, h.Control = &m.iov, (*byte)(unsafe.Pointer(&m.controls))
	h.SetIovlen(1)
	h.SetControllen(controls * int(unsafe.Sizeof(control{})))
}

func (m *message) name4() *unix.RawSockaddrInet4 {
	return (*unix.RawSockaddrInet4)(unsafe.Pointer(&m.name)) // it is the smaller of the two
}

func (m *message) addrPort() netip.AddrPort {
	addr := netip.AddrFrom16(m.name.Addr)
	if m.name.Family == unix.AF_INET {
		addr = netip.AddrFrom4(m.name4().Addr)
	}
	return netip.AddrPortFrom(addr, networkOrder(m.name.Port))
}

func (c *control) set(level, kind int32, size int) []byte {
	c.header.Level, c.header.Type = level, kind
	c.header.SetLen(unix.CmsgLen(size))
	return c.data[:]
}

// networkOrder turns a port to or from the order of a sockaddr.
func networkOrder(port uint16) uint16 {
	if binary.NativeEndian.Uint16([]byte{1, 0}) == 1 {
		return bits.ReverseBytes16(port)
	}
	return port
}

// write is one system call for batches of one source. It returns how many of them the
// kernel took, or else why it took none.
func (s *socket) write(data []byte, batches []batch) (int, unix.Errno) {
	for i := range batches {
		b, m := &batches[i], &s.out[i]
		m.point(&s.sends[i].header, data[b.start:b.end], s.describe(m, b))
	}
	fd := uintptr(batches[0].source.fd)
	var n uintptr
	var errno unix.Errno
	// The socket does not block, so the scheduler need not be told. Of the calls
	// that can say what is needed, the simplest is the quickest.
	switch first, m := &s.sends[0].header, &s.out[0]; {
	case len(batches) > 1:
		n, _, errno = syscall.RawSyscall6(unix.SYS_SENDMMSG, fd, uintptr(unsafe.Pointer(first)), uintptr(len(batches)), 0, 0, 0)
	case first.Controllen > 0:
		n, _, errno = syscall.RawSyscall6(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(first)), 0, 0, 0, 0)
	default:
		n, _, errno = syscall.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(m.iov.Base)), uintptr(m.iov.Len), 0,
			uintptr(unsafe.Pointer(&m.name)), uintptr(first.Namelen))
	}
	if errno != 0 {
		return 0, errno
	}
	return min(int(n), len(batches)), 0 // the calls for one batch count its bytes
}

// describe fills in the address and the control messages, and returns their number.
func (s *socket) describe(m *message, b *batch) (controls int) {
	to, port := b.route.To.Addr(), networkOrder(b.route.To.Port())
	level, class, hops := int32(unix.IPPROTO_IP), int32(unix.IP_TOS), int32(unix.IP_TTL)
	if s.is4 {
		*m.name4() = unix.RawSockaddrInet4{Family: unix.AF_INET, Port: port, Addr: to.As4()}
	} else {
		m.name = unix.RawSockaddrInet6{Family: unix.AF_INET6, Port: port, Addr: to.As16(), Scope_id: s.scope}
		level, class, hops = unix.IPPROTO_IPV6, unix.IPV6_TCLASS, unix.IPV6_HOPLIMIT
	}
	if b.count > 1 {
		binary.NativeEndian.PutUint16(m.controls[controls].set(unix.IPPROTO_UDP, unix.UDP_SEGMENT, 2), uint16(b.size))
		controls++
	}
	if b.route.TrafficClass != 0 {
		binary.NativeEndian.PutUint32(m.controls[controls].set(level, class, 4), uint32(b.route.TrafficClass))
		controls++
	}
	if b.route.HopLimit != defaultHopLimit && b.route.HopLimit != 0 {
		binary.NativeEndian.PutUint32(m.controls[controls].set(level, hops, 4), uint32(b.route.HopLimit))
		controls++
	}
	if label := s.label(&b.route); label != 0 {
		binary.BigEndian.PutUint32(m.controls[controls].set(level, ipv6FlowInfo, 4), label)
		controls++
	}
	return controls
}

type inbox struct {
	headers   [inboxLen]mmsghdr
	messages  [inboxLen]message
	datagrams [inboxLen]datagram
	data      []byte
	found     int // by so many reads in a row
}

func (in *inbox) init() {
	in.data = make([]byte, inboxLen*datagramLen)
	for i := range inboxLen {
		in.prepare(i)
	}
}

func (in *inbox) prepare(i int) {
	m := &in.messages[i]
	m.point(&in.headers[i].header, in.data[i*datagramLen:][:datagramLen], len(m.controls))
}

// receive returns what has arrived, which is valid until the next call.
func (s *socket) receive() []datagram {
	in := &s.in
	n := s.read()
	for i := range n {
		h, m, d := &in.headers[i], &in.messages[i], &in.datagrams[i]
		*d = datagram{data: in.data[i*datagramLen:][:h.length], size: int(h.length)}
		d.from = m.addrPort()
		// Each message that was asked for carries at most an int, so all are the same size.
		for j := range int(h.header.Controllen) / int(unsafe.Sizeof(control{})) {
			d.note(&m.controls[j])
		}
		s.noteClass(d)
		in.prepare(i)
	}
	return in.datagrams[:n]
}

// read asks for several datagrams only in a stream: the look for a second one
// holds up the first.
func (s *socket) read() int {
	in := &s.in
	var n uintptr
	var errno unix.Errno
	// The socket does not block, so the scheduler need not be told.
	if in.found >= 2 {
		n, _, errno = syscall.RawSyscall6(unix.SYS_RECVMMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&in.headers)), inboxLen, 0, 0, 0)
	} else {
		n, _, errno = syscall.RawSyscall6(unix.SYS_RECVMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&in.headers)), 0, 0, 0, 0)
		in.headers[0].length, n = uint32(n), 1
	}
	if errno != 0 {
		in.found = 0
		return 0
	}
	in.found++
	return int(n)
}

func (d *datagram) note(c *control) {
	value := binary.NativeEndian.Uint32(c.data[:])
	switch [2]int32{c.header.Level, c.header.Type} {
	case [2]int32{unix.IPPROTO_UDP, unix.UDP_GRO}:
		d.size = max(int(value), 1)
	case [2]int32{unix.IPPROTO_IP, unix.IP_TOS}:
		d.trafficClass = c.data[0] // a byte, unlike the others
	case [2]int32{unix.IPPROTO_IPV6, unix.IPV6_TCLASS}:
		d.trafficClass = uint8(value)
	case [2]int32{unix.IPPROTO_IP, unix.IP_TTL}, [2]int32{unix.IPPROTO_IPV6, unix.IPV6_HOPLIMIT}:
		d.hopLimit = uint8(value)
	case [2]int32{unix.IPPROTO_IPV6, ipv6FlowInfo}:
		d.flowLabel = binary.BigEndian.Uint32(c.data[:]) % wire.NoLabel
	}
}
