package udp

import (
	"bytes"
	"structs"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

const (
	// maxBounces can wait for Poll. More are lost, as ICMP messages are anyway.
	maxBounces = 256
	// maxQuoted is how much of a packet a bounce keeps. ICMP over IPv4 quotes no more.
	maxQuoted = 520
	// maxErrors are read from a socket at once.
	maxErrors = 512
	// sendAttempts bounds the sends of one batch while errors keep arriving.
	sendAttempts = 64

	// A busy program may not run the watch's goroutine soon, so an owner who polls looks
	// for errors once in errorPeriod. The clock is read once in clockPolls.
	errorPeriod = 500 * time.Microsecond
	clockPolls  = 32
	// Bounces wait until the socket is empty, but for no more than busyPolls.
	busyPolls = 64
)

// bounces is the news of undelivered packets, on its way from the sources to Poll.
type bounces struct {
	report    func(b *wire.Bounce)
	signalled atomic.Bool // set by the watch's goroutine: a source has an error
	queue     []wire.Bounce
	passed    int // polls that have found packets while the queue waited

	polls     uint
	checkedAt time.Time
	pollFDs   []unix.PollFd

	icmpErrors uint64

	// Scratch space for one error.
	header  unix.Msghdr
	message message
	quoted  [maxQuoted]byte
	control errorControl
}

// errorControl is the control message of IP_RECVERR.
type errorControl struct {
	_        structs.HostLayout
	header   unix.Cmsghdr
	err      unix.SockExtendedErr
	offender [32]byte // a sockaddr, and padding
}

// dropAll is a classic BPF program.
var dropAll = [...]unix.SockFilter{{Code: unix.BPF_RET | unix.BPF_K}}

// askForBounces sets up a source. If the system refuses, there are no bounces.
func (s *socket) askForBounces(fd descriptor) {
	if s.is4 {
		_ = fd.set(unix.IPPROTO_IP, unix.IP_RECVERR, 1)
	} else {
		_ = fd.set(unix.IPPROTO_IPV6, unix.IPV6_RECVERR, 1)
	}
	// Nobody reads datagrams from a source, and they would leave no room for errors.
	_ = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: 1, Filter: &dropAll[0]})
}

// send returns how many batches of one source the kernel took, or else why it took none.
//
// An ICMP error fails the socket's next send, whoever that is for. So a failure counts
// only if it comes twice, with no such error in between.
func (s *socket) send(data []byte, batches []batch) (int, refusal) {
	b := &batches[0]
	s.noteSend(b.source)
	var previous unix.Errno
	for range sendAttempts {
		n, errno := s.write(data, batches)
		switch errno {
		case 0:
			return n, 0
		case unix.EAGAIN:
			return 0, noRoom
		case unix.ENOBUFS: // the interface's queue has dropped it
			return 0, undeliverable
		}
		icmp, mtu := s.readErrors(b.source)
		switch {
		case icmp || errno == unix.ECONNREFUSED: // which only ICMP causes
			previous = 0
		case errno == previous:
			return s.refused(data, batches[:1], errno, mtu)
		default:
			previous = errno
		}
	}
	return 0, undeliverable
}

// refused handles a failure that is the batch's own. The MTU is 0 if the kernel gave none.
func (s *socket) refused(data []byte, one []batch, errno unix.Errno, mtu int) (int, refusal) {
	b := &one[0]
	switch {
	case b.count > 1 && (errno == unix.EIO || errno == unix.EINVAL || errno == unix.EMSGSIZE):
		return 0, notAsBatch // the kernel tells the MTU only for a single packet
	case errno == unix.EMSGSIZE && mtu > 0:
		s.addBounce(wire.Bounce{To: b.route.To, MTU: mtu, Packet: data[b.start:min(b.end, b.start+maxQuoted)]})
	case errno == unix.EINVAL && s.label(&b.route) != 0:
		// Before Linux 5.3, or once a program has leased a label for itself alone, each
		// label needs a lease. The source ports keep flows apart without them.
		s.labels = false
		if n, _ := s.write(data, one); n > 0 {
			return n, 0
		}
		s.labels = true
	}
	return 0, undeliverable
}

// readErrors empties the error queue of a source. It reports whether that held an ICMP
// error, and the MTU for which this host last refused a packet.
func (s *socket) readErrors(from *source) (icmp bool, mtu int) {
	bs := &s.bounces
	for range maxErrors {
		quoted, e := bs.readError(from.fd)
		switch {
		case e == nil:
			return icmp, mtu
		case e.Origin == unix.SO_EE_ORIGIN_LOCAL:
			mtu = int(e.Info)
		case e.Origin == unix.SO_EE_ORIGIN_ICMP || e.Origin == unix.SO_EE_ORIGIN_ICMP6:
			icmp = true
			s.noteICMP(e, quoted)
		}
	}
	bs.signalled.Store(true) // there may be more
	return icmp, mtu
}

// readError returns nil if there is none. The destination is left in bs.message.
func (bs *bounces) readError(fd descriptor) (quoted []byte, e *unix.SockExtendedErr) {
	bs.control = errorControl{}
	bs.message.point(&bs.header, bs.quoted[:], 0)
	bs.header.Control = (*byte)(unsafe.Pointer(&bs.control)) // the kernel writes it as bytes
	bs.header.SetControllen(int(unsafe.Sizeof(bs.control)))
	// The socket does not block, so the scheduler need not be told.
	n, _, errno := syscall.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&bs.header)), unix.MSG_ERRQUEUE)
	if errno != 0 {
		return nil, nil
	}
	return bs.quoted[:min(n, maxQuoted)], &bs.control.err
}

// noteICMP passes on "port unreachable" and "too big". An unreachable host or network may
// be back in a moment, so that is only counted.
func (s *socket) noteICMP(e *unix.SockExtendedErr, quoted []byte) {
	s.bounces.icmpErrors++
	b := wire.Bounce{To: s.bounces.message.addrPort(), Packet: quoted}
	switch {
	case len(quoted) < wire.BTHLen:
	case unix.Errno(e.Errno) == unix.ECONNREFUSED:
		s.addBounce(b)
	case unix.Errno(e.Errno) == unix.EMSGSIZE && e.Info > 0:
		b.MTU = int(e.Info)
		s.addBounce(b)
	}
}

// addBounce copies the packet.
func (s *socket) addBounce(b wire.Bounce) {
	bs := &s.bounces
	if bs.report == nil || len(bs.queue) == maxBounces {
		return
	}
	b.Packet = bytes.Clone(b.Packet)
	bs.queue = append(bs.queue, b)
	if len(bs.queue) == 1 && s.watched {
		time.AfterFunc(0, s.ready) // the owner may be asleep, and this error wakes it no more
	}
}

func (bs *bounces) waiting() bool { return len(bs.queue) > 0 || bs.signalled.Load() }

// reportBounces is for Poll, once it has read the socket, and tells if there is work.
//
// What a peer sent before it closed its port must be seen first. So only what was known
// before that read is reported, and not while the socket is busy.
func (s *socket) reportBounces(busy bool) bool {
	bs := &s.bounces
	if len(bs.queue) == 0 {
		if bs.checkIsDue() {
			s.checkSources()
		}
		return len(bs.queue) > 0
	}
	bs.passed++
	if busy && bs.passed < busyPolls {
		return true
	}
	queue := bs.queue
	bs.queue = nil // a report may send, and so add more
	bs.passed = 0
	for i := range queue {
		bs.report(&queue[i])
	}
	return true
}

func (bs *bounces) checkIsDue() bool {
	if bs.signalled.Load() {
		bs.signalled.Store(false) // what comes between the two is found by this check
		return true
	}
	bs.polls++
	if bs.polls%clockPolls != 0 || time.Since(bs.checkedAt) < errorPeriod {
		return false
	}
	bs.checkedAt = time.Now()
	return true
}

// checkSources reads the errors of all that have some.
func (s *socket) checkSources() {
	bs, all := &s.bounces, s.sources.all
	for _, from := range all[min(len(bs.pollFDs), len(all)):] {
		bs.pollFDs = append(bs.pollFDs, unix.PollFd{Fd: int32(from.fd)})
	}
	if len(all) == 0 {
		return
	}
	var now unix.Timespec
	// With no timeout the call does not block, so the scheduler need not be told.
	_, _, errno := syscall.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&bs.pollFDs[0])), uintptr(len(all)), uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	for i, from := range all {
		if errno != 0 || bs.pollFDs[i].Revents&unix.POLLERR != 0 {
			s.readErrors(from)
		}
	}
}
