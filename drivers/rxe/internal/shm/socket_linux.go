package shm

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/watch"
	"github.com/verbena/verbena/internal/ownfd"
	"github.com/verbena/verbena/internal/shmem"
)

// socket is the Unix socket of a link. It never blocks.
type socket struct {
	fd  int
	pid int // of the peer, or 0 if that is in a PID namespace that ours does not hold
}

// newSocket takes over a connected descriptor, and closes it unless the other end is
// the same user.
func newSocket(fd int) (socket, bool) {
	s := socket{fd: fd}
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || int(peer.Uid) != os.Geteuid() {
		s.close()
		return s, false
	}
	s.pid = int(peer.Pid)
	return s, true
}

var wakeUp byte

// wake needs no check: a socket that is full wakes the peer anyway, and one that is
// broken is noticed by drain.
func (s socket) wake() {
	// The call does not block, so the scheduler need not be told.
	_, _, _ = unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s.fd), uintptr(unsafe.Pointer(&wakeUp)), 1, unix.MSG_NOSIGNAL, 0, 0)
}

// drain reads the wake-ups, and reports false if the peer has hung up.
func (s socket) drain() bool {
	var b [256]byte
	// The call does not block, and writes only to b.
	n, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(s.fd), uintptr(unsafe.Pointer(&b)), uintptr(len(b)))
	return errno == 0 && n > 0 || errno == unix.EAGAIN || errno == unix.EINTR
}

func (s socket) hasHungUp() bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLRDHUP}}, 0)
	return n > 0
}

func (s socket) close() { _ = unix.Close(s.fd) } // nothing is lost: the peer sees the end

// socketSet watches the sockets of a port.
type socketSet struct {
	port *Port
	set  *watch.Set
}

// newSocketSet returns nil if the process is out of descriptors.
func newSocketSet(p *Port) *socketSet {
	s := &socketSet{port: p}
	var err error
	s.set, err = watch.New(func(events []unix.EpollEvent) {
		p.Lock.Lock()
		defer p.Lock.Unlock()
		s.dispatch(events)
		p.Ready()
	})
	if err != nil {
		return nil
	}
	return s
}

func (s *socketSet) dispatch(events []unix.EpollEvent) {
	for i := range events {
		s.port.socketReady(int(events[i].Fd))
	}
}

func (s *socketSet) poll() { s.dispatch(s.set.Poll()) }

func (s *socketSet) add(of socket) bool {
	return s.set.Control(unix.EPOLL_CTL_ADD, of.fd, unix.EPOLLIN) == nil
}

func (s *socketSet) remove(of socket) {
	_ = s.set.Control(unix.EPOLL_CTL_DEL, of.fd, 0) // it cannot fail for one that was added
}

func (s *socketSet) close() <-chan struct{} { return s.set.Close() }

// freePages makes a part of a link zeros that take no memory.
func freePages(mem []byte) bool { return canFreePages() && unix.Madvise(mem, unix.MADV_REMOVE) == nil }

// canFreePages is false under qemu-user, which reports success and does nothing.
var canFreePages = sync.OnceValue(func() bool {
	page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANON)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(page) }() // it cannot fail on a whole mapping
	page[0] = 1
	return unix.Madvise(page, unix.MADV_REMOVE) != nil || page[0] == 0 // a refusal is seen each time
})

// mapFileOf maps the whole of another process's memory file read-only. It returns nil
// if the kernel does not let us, or the descriptor is no longer that file's.
func mapFileOf(pid, fd int, inode uint64) []byte {
	path := fmt.Sprintf("/proc/%d/fd/%d", pid, fd)
	// Merely opening another kind of file can have effects.
	if target, err := os.Readlink(path); err != nil || !strings.HasPrefix(target, "/memfd:") {
		return nil
	}
	own, err := ownfd.Keep(unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0))
	if err != nil {
		return nil
	}
	defer shmem.CloseFD(own)
	var st unix.Stat_t
	if unix.Fstat(own, &st) != nil || st.Ino != inode {
		return nil
	}
	mem, err := shmem.MapReadOnly(own, 0, int(st.Size))
	if err != nil {
		return nil
	}
	return mem
}
