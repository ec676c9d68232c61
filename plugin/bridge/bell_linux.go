package bridge

import (
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Bell is one end of a line over which two processes wake each other, so that
// neither has to watch a [Ring] while it is idle. It is safe for concurrent use.
type Bell struct {
	file *os.File
	raw  syscall.RawConn
	ring func(fd uintptr) // made once, so that Ring does not allocate
}

// NewBell returns one end, and a descriptor of the other, which the caller closes.
func NewBell() (bell *Bell, fd int, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, -1, fmt.Errorf("bridge: new bell: %w", err)
	}
	return bellOf(fds[0]), fds[1], nil
}

// OpenBell returns the other end. The caller keeps fd.
func OpenBell(fd int) (*Bell, error) {
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("bridge: open bell: %w", err)
	}
	return bellOf(own), nil
}

func bellOf(fd int) *Bell {
	b := &Bell{file: os.NewFile(uintptr(fd), "bell")}
	b.raw, _ = b.file.SyscallConn() // fails only for a nil file
	var zero [8]byte
	b.ring = func(fd uintptr) {
		// A full line wakes the other end already, and a closed one is seen by Wait.
		_ = unix.Sendto(int(fd), zero[:], unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, nil)
	}
	return b
}

// Ring makes a Wait at the other end return 0. It neither blocks nor allocates,
// and rings that nobody has waited for may merge.
func (b *Bell) Ring() { _ = b.raw.Control(b.ring) }

// Tell makes a Wait at the other end return h. It blocks while the line is full.
func (b *Bell) Tell(h Handle) error {
	_, err := b.file.Write(little.AppendUint64(nil, uint64(h)))
	return err
}

// Wait blocks, using no CPU, until the other end rings or tells. It fails once
// either end is closed.
func (b *Bell) Wait() (Handle, error) {
	var message [8]byte
	n, err := b.file.Read(message[:])
	if err == nil && n != len(message) {
		err = io.ErrUnexpectedEOF
	}
	return Handle(little.Uint64(message[:])), err
}

// Close closes this end. It is idempotent.
func (b *Bell) Close() { _ = b.file.Close() }
