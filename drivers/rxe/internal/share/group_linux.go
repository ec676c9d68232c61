package share

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/internal/ownfd"
	"github.com/verbena/verbena/internal/shmem"
)

// qpnOffset is where the BTH has the QP number.
const qpnOffset = 5

// steerBySlot is a classic BPF program that returns the slot of a packet's QP number.
var steerBySlot = [...]unix.SockFilter{
	{Code: unix.BPF_LD | unix.BPF_H | unix.BPF_ABS, K: qpnOffset},
	{Code: unix.BPF_ALU | unix.BPF_RSH | unix.BPF_K, K: wire.SlotShift - 8},
	{Code: unix.BPF_RET | unix.BPF_A},
}

var errMisplaced = errors.New("a datagram to the device's own address did not reach its new socket; " +
	"the loopback interface may be down, or another program has bound the port with SO_REUSEPORT")

// extend binds sockets until there is one for the slot.
func (m *Member) extend(slot int) error {
	if len(m.held()) == 0 {
		if err := m.found(); err != nil {
			return err
		}
	}
	for index := len(m.held()); index <= slot; index++ {
		fd, err := m.bind(true)
		if err != nil {
			return err
		}
		if !m.config.Private && !m.isAt(fd, index) {
			shmem.CloseFD(fd)
			return errMisplaced
		}
		label(fd, index)
		m.hold(index, []int{fd})
	}
	return nil
}

// found makes a group of two. The first socket is bound without SO_REUSEPORT, so it
// cannot enter another program's group. The kernel takes a program only once a second
// socket has made the group.
func (m *Member) found() error {
	first, err := m.bind(false)
	if err != nil {
		return err
	}
	_ = unix.SetsockoptInt(first, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) // if this fails, so does the next bind
	second, err := m.bind(true)
	if err != nil {
		shmem.CloseFD(first)
		return err
	}
	program := unix.SockFprog{Len: uint16(len(steerBySlot)), Filter: &steerBySlot[0]}
	if err := unix.SetsockoptSockFprog(first, unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_CBPF, &program); err != nil {
		shmem.CloseFD(first)
		shmem.CloseFD(second)
		return fmt.Errorf("steer packets among sockets: %w", err)
	}
	label(first, 0)
	label(second, 1)
	m.hold(0, []int{first, second})
	return nil
}

func (m *Member) sockaddr() unix.Sockaddr {
	addr, port := m.config.Addr.Addr(), int(m.config.Addr.Port())
	if addr.Is4() {
		return &unix.SockaddrInet4{Addr: addr.As4(), Port: port}
	}
	return &unix.SockaddrInet6{Addr: addr.As16(), Port: port, ZoneId: uint32(m.config.Scope)}
}

func (m *Member) bind(reusePort bool) (int, error) {
	family := unix.AF_INET6
	if m.config.Addr.Addr().Is4() {
		family = unix.AF_INET
	}
	fd, err := ownfd.Keep(unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))
	if err != nil {
		return -1, fmt.Errorf("open a UDP socket: %w", err)
	}
	if reusePort {
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
	}
	if err == nil {
		err = unix.Bind(fd, m.sockaddr())
	}
	if err != nil {
		shmem.CloseFD(fd)
		return -1, fmt.Errorf("bind %v: %w", m.config.Addr, err)
	}
	return fd, nil
}

// isAt reports whether a socket has that index, which the kernel does not tell. The
// socket sends itself a datagram for that slot.
func (m *Member) isAt(fd, index int) bool {
	probe := make([]byte, qpnOffset-1)
	probe = binary.BigEndian.AppendUint32(probe, uint32(index)<<wire.SlotShift)
	probe = append(probe, rand.Text()...)
	if unix.Sendto(fd, probe, 0, m.sockaddr()) != nil {
		return false
	}
	got := make([]byte, len(probe)+1)
	deadline := time.Now().Add(settleTime)
	for isLast := false; !isLast; {
		isLast = time.Now().After(deadline)                                      // a process that was held up still reads once
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 1) // the read tells
		if n, err := unix.Read(fd, got); err == nil && bytes.Equal(got[:n], probe) {
			return true
		}
	}
	return false
}

// label writes a socket's index into its receive timeout, which a socket that never
// blocks has no use for. Whoever gets the descriptor can read it there.
func label(fd, index int) {
	timeout := unix.NsecToTimeval(int64(index+1) * int64(time.Second))
	_ = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &timeout) // without it, only takeFrom fails
}

// indexOf returns -1 for a descriptor that is not a socket of the group.
func (m *Member) indexOf(fd int) int {
	timeout, err := unix.GetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO)
	if err != nil || !m.isBoundHere(fd) {
		return -1
	}
	return int(timeout.Sec) - 1
}

func (m *Member) isBoundHere(fd int) bool {
	name, _ := unix.Getsockname(fd) // on failure it matches nothing
	switch want := m.sockaddr().(type) {
	case *unix.SockaddrInet4:
		got, ok := name.(*unix.SockaddrInet4)
		return ok && got.Addr == want.Addr && got.Port == want.Port
	case *unix.SockaddrInet6:
		got, ok := name.(*unix.SockaddrInet6)
		return ok && got.Addr == want.Addr && got.Port == want.Port && got.ZoneId == want.ZoneId
	}
	return false
}

// drain drops what a socket has queued. A peer that goes on sending cannot keep it busy.
func drain(fd int) {
	const most = 1 << 16
	var b [1]byte
	for range most {
		if _, err := unix.Read(fd, b[:]); err != nil {
			return
		}
	}
}
