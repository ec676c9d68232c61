package udp

import (
	"encoding/binary"
	"net/netip"
	"structs"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/ownfd"
)

// The kernel tells anybody how full the sockets of a network namespace are: see sock_diag(7).

// From linux/inet_diag.h, which package unix lacks.
const (
	diagBytecode        = 1 // INET_DIAG_REQ_BYTECODE
	diagSourceCondition = 7 // INET_DIAG_BC_S_COND
	diagMemory          = 7 // INET_DIAG_SKMEMINFO

	diagMessageLen = 72 // of struct inet_diag_msg
	diagUserOffset = 64 // of its idiag_uid
)

// diagRequest is a struct inet_diag_req_v2 with a filter of one condition.
type diagRequest struct {
	_                               structs.HostLayout
	header                          unix.NlMsghdr
	family, protocol, extensions, _ uint8
	states                          uint32
	_                               [48]byte // struct inet_diag_sockid
	attribute                       unix.NlAttr
	filter                          diagFilter
}

// diagFilter is a struct inet_diag_bc_op and its struct inet_diag_hostcond. A jump to
// its end accepts a socket, and one to 4 bytes beyond refuses it.
type diagFilter struct {
	_                 structs.HostLayout
	code, yes         uint8
	no                uint16
	family, prefixLen uint8
	port              int32
	addr              [16]byte
}

// diagnostics is a netlink socket, which is opened at the first question.
type diagnostics struct {
	fd      descriptor
	user    uint32
	failed  bool // a sandbox or the kernel does not offer it, so it is not asked again
	request diagRequest
	answer  []byte // nil unless fd is open
}

func newDiagDescriptor() (descriptor, error) {
	fd, err := ownfd.Keep(unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG))
	return descriptor(fd), err
}

// backlog returns the use and the size of the fullest socket on an address. Those of
// other users are left out, or they could slow a UD QP that serves others too.
func (s *socket) backlog(addr netip.AddrPort) (queued, size int) {
	d := &s.diagnostics
	if d.failed {
		return 0, 0
	}
	if d.answer == nil {
		fd, err := s.fd.newBeside(newDiagDescriptor)
		if err != nil {
			return 0, 0 // the process may be short of descriptors only for now
		}
		d.fd = fd
		d.user = uint32(unix.Geteuid())
		d.answer = make([]byte, 8<<10) // the kernel makes no part longer than this, or than the longest read
	}
	queued, size, ok := d.ask(addr)
	if !ok {
		d.close()
		d.failed = true
	}
	return queued, size
}

func (d *diagnostics) close() {
	if d.answer != nil {
		d.fd.close()
		d.answer = nil
	}
}

// ask never waits, since the kernel makes each part of its answer during the call before.
func (d *diagnostics) ask(addr netip.AddrPort) (queued, size int, ok bool) {
	if _, err := unix.Write(int(d.fd), d.request.about(addr)); err != nil {
		return 0, 0, false
	}
	for {
		n, err := unix.Read(int(d.fd), d.answer)
		if err != nil {
			return 0, 0, false
		}
		for rest := d.answer[:n]; len(rest) >= unix.SizeofNlMsghdr; {
			length := int(binary.NativeEndian.Uint32(rest))
			kind := binary.NativeEndian.Uint16(rest[4:])
			message := rest[unix.SizeofNlMsghdr:length]
			if kind != unix.SOCK_DIAG_BY_FAMILY { // the end or an error, and either has an errno
				return queued, size, binary.NativeEndian.Uint32(message) == 0
			}
			used, room := memoryOf(message[diagMessageLen:])
			if binary.NativeEndian.Uint32(message[diagUserOffset:]) == d.user && used >= queued {
				queued, size = used, room
			}
			rest = rest[length:]
		}
	}
}

// about returns a request for the UDP sockets that are bound to an address.
func (r *diagRequest) about(addr netip.AddrPort) []byte {
	const filterLen = unsafe.Sizeof(diagFilter{})
	family, ip := uint8(unix.AF_INET6), addr.Addr().As16()
	if addr.Addr().Is4() {
		family = unix.AF_INET
		copy(ip[:], ip[12:])
	}
	*r = diagRequest{
		header: unix.NlMsghdr{Len: uint32(unsafe.Sizeof(*r)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP},
		family: family, protocol: unix.IPPROTO_UDP, extensions: 1 << (diagMemory - 1), states: ^uint32(0),
		attribute: unix.NlAttr{Len: uint16(unix.SizeofNlAttr + filterLen), Type: diagBytecode},
		filter: diagFilter{
			code: diagSourceCondition, yes: uint8(filterLen), no: uint16(filterLen + 4),
			family: family, prefixLen: uint8(addr.Addr().BitLen()), port: int32(addr.Port()), addr: ip,
		},
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(r)), unsafe.Sizeof(*r)) // it holds no pointer
}

// memoryOf finds the use and the size of the receive buffer among a socket's attributes.
func memoryOf(attributes []byte) (used, size int) {
	for len(attributes) >= unix.SizeofNlAttr {
		length := int(binary.NativeEndian.Uint16(attributes))
		if binary.NativeEndian.Uint16(attributes[2:]) == diagMemory {
			words := attributes[unix.SizeofNlAttr:length]
			used = int(binary.NativeEndian.Uint32(words[4*unix.SK_MEMINFO_RMEM_ALLOC:]))
			size = int(binary.NativeEndian.Uint32(words[4*unix.SK_MEMINFO_RCVBUF:]))
			break
		}
		attributes = attributes[(length+unix.NLA_ALIGNTO-1)&^(unix.NLA_ALIGNTO-1):]
	}
	return used, size
}
