//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
)

// notification is struct seccomp_notif.
type notification struct {
	id   uint64
	tid  uint32
	_    uint32
	nr   int32
	_    uint32
	_    uint64
	args [6]uint64
}

// response is struct seccomp_notif_resp.
type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// addFD is struct seccomp_notif_addfd.
type addFD struct {
	id         uint64
	_          uint32
	source     uint32
	_          uint32
	newFDFlags uint32
}

// errNotOurs lets the real kernel have a system call.
var errNotOurs = errors.New("not a call on the device")

// supervisor answers the trapped system calls of one program and its descendants.
type supervisor struct {
	kernel         *Kernel
	listener, stop int
	launcher       int // the thread that has the filter only to pass it on
	admitted       chan struct{}
	admit          func() // lets the program run, once it is traced
	stopped        chan struct{}
}

// filter traps the calls that may concern the device. Among them are those of
// the RDMA netlink family, which would list the host's real devices.
func filter() []unix.SockFilter {
	const notify, allow = unix.SECCOMP_RET_USER_NOTIF, unix.SECCOMP_RET_ALLOW
	const equals, hasBit = unix.BPF_JEQ, unix.BPF_JSET
	type test struct{ offset, op, value uint32 }
	call := func(nr uint32) test { return test{0, equals, nr} }
	arg := func(i, op, value uint32) test { return test{16 + 8*i, op, value} } // the low half

	var program []unix.SockFilter
	rule := func(action uint32, tests ...test) {
		for i, t := range tests {
			program = append(program,
				unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: t.offset},
				unix.SockFilter{Code: uint16(unix.BPF_JMP | t.op), K: t.value, Jf: uint8(2*(len(tests)-i) - 1)})
		}
		program = append(program, unix.SockFilter{Code: unix.BPF_RET, K: action})
	}
	rule(notify, call(unix.SYS_IOCTL), arg(1, equals, abi.VerbsIoctl))
	rule(notify, call(unix.SYS_MMAP), arg(3, hasBit, unix.MAP_SHARED))
	rule(notify, call(unix.SYS_OPENAT))
	rule(notify, call(unix.SYS_NEWFSTATAT))
	rule(notify, call(unix.SYS_FSTAT))
	rule(notify, call(sysStat))
	rule(notify, call(unix.SYS_SOCKET), arg(0, equals, unix.AF_NETLINK), arg(2, equals, unix.NETLINK_RDMA))
	rule(notify, call(unix.SYS_BIND), arg(2, equals, unix.SizeofSockaddrNetlink))
	rule(notify, call(unix.SYS_SENDMSG), arg(2, equals, 0))
	rule(allow)
	return program
}

// supervise puts the filter on the calling thread, and serves it.
func (k *Kernel) supervise() (*supervisor, error) {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("prctl: %w", err)
	}
	stop, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("eventfd: %w", err)
	}
	program := filter()
	// Without WAIT_KILLABLE_RECV, a signal would restart a command that has been carried out.
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})))
	if errno != 0 {
		_ = unix.Close(stop)
		return nil, fmt.Errorf("seccomp with user notification, which needs Linux 5.19: %w", errno)
	}
	s := &supervisor{
		kernel: k, listener: int(listener), stop: stop, launcher: unix.Gettid(),
		admitted: make(chan struct{}), stopped: make(chan struct{}),
	}
	// From Linux 6.6 on, the two sides can hand the processor straight to each other.
	_ = unix.IoctlSetInt(s.listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	s.admit = sync.OnceFunc(func() { close(s.admitted) })
	go s.serve()
	return s, nil
}

func (s *supervisor) close() {
	s.admit()
	_, _ = unix.Write(s.stop, abi.Bytes(new(uint64(1))))
	<-s.stopped
	_ = unix.Close(s.stop)
	_ = unix.Close(s.listener)
}

func (s *supervisor) serve() {
	defer close(s.stopped)
	fds := []unix.PollFd{{Fd: int32(s.listener), Events: unix.POLLIN}, {Fd: int32(s.stop), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(fds, -1); err != nil {
			continue // a signal
		}
		if fds[0].Revents&unix.POLLIN == 0 {
			return
		}
		var n notification
		if _, err := s.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)); err != nil {
			continue // the caller was interrupted, and will come again
		}
		value, err := 0, errNotOurs
		if int(n.tid) != s.launcher {
			// Both a C and a Go program open a file before they start a thread,
			// so holding them here lets the tracer attach to all of them.
			<-s.admitted
			value, err = s.kernel.syscall(caller{s, &n})
		}
		reply := response{id: n.id, value: int64(value)}
		if errors.Is(err, errNotOurs) {
			reply.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		} else if err != nil {
			reply.errno = -int32(errnoOf(err))
		}
		_, _ = s.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply)) // fails if the caller has died
	}
}

func (s *supervisor) ioctl(request uintptr, arg unsafe.Pointer) (int, error) {
	for {
		result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(s.listener), request, uintptr(arg))
		switch errno {
		case 0:
			return int(result), nil
		case unix.EINTR:
		default:
			return 0, errno
		}
	}
}

// caller is a thread that waits in a trapped system call.
type caller struct {
	supervisor *supervisor
	*notification
}

// give moves one of our descriptors to the caller, and returns its number there.
func (c caller) give(fd int) (int, error) {
	defer unix.Close(fd) //nolint:errcheck // the caller has its own
	return c.supervisor.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD,
		unsafe.Pointer(&addFD{id: c.id, source: uint32(fd), newFDFlags: unix.O_CLOEXEC}))
}

// path returns a name for one of the caller's descriptors.
func (c caller) path(fd int32) string { return fmt.Sprintf("/proc/%d/fd/%d", c.tid, fd) }

// file identifies what one of the caller's descriptors refers to.
func (c caller) file(fd int32) fileID {
	var stat unix.Stat_t
	_ = unix.Stat(c.path(fd), &stat) // the zero ID matches nothing
	return fileID{stat.Dev, stat.Ino}
}

type fileID struct{ dev, ino uint64 }

func identify(fd int) fileID {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat) // cannot fail on an open descriptor
	return fileID{stat.Dev, stat.Ino}
}
