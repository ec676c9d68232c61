package watch

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/ownfd"
)

// batch is how many events are taken at once.
const batch = 64

// Set is an epoll descriptor and the goroutine that waits for it. Its owner
// serialises all calls, and makes none after Close.
type Set struct {
	epoll   int
	file    *os.File // owns epoll
	stopped chan struct{}
	polled  [batch]unix.EpollEvent
}

// New returns an empty set. Its goroutine passes each batch of events to ready.
func New(ready func(events []unix.EpollEvent)) (*Set, error) {
	epoll, err := ownfd.Keep(unix.EpollCreate1(unix.EPOLL_CLOEXEC))
	if err != nil {
		return nil, fmt.Errorf("epoll_create: %w", err)
	}
	err = unix.SetNonblock(epoll, true)
	s := &Set{epoll: epoll, file: os.NewFile(uintptr(epoll), "epoll"), stopped: make(chan struct{})}
	conn, connErr := s.file.SyscallConn()
	if err := errors.Join(err, connErr); err != nil {
		return nil, errors.Join(fmt.Errorf("watch an epoll descriptor: %w", err), s.file.Close())
	}
	go func() {
		defer close(s.stopped)
		var room [batch]unix.EpollEvent
		var events []unix.EpollEvent
		fired := func(fd uintptr) bool {
			events = take(fd, &room)
			return len(events) > 0
		}
		for conn.Read(fired) == nil {
			ready(events)
		}
	}()
	return s, nil
}

func take(epoll uintptr, room *[batch]unix.EpollEvent) []unix.EpollEvent {
	// With no timeout the call does not block, so the scheduler need not be told.
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, epoll, uintptr(unsafe.Pointer(room)), batch, 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return room[:n]
}

// Control is epoll_ctl. The events of fd carry it in their Fd.
func (s *Set) Control(op, fd int, events uint32) error {
	return unix.EpollCtl(s.epoll, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}

// Poll returns the events that are ready, which are valid until the next call.
func (s *Set) Poll() []unix.EpollEvent { return take(uintptr(s.epoll), &s.polled) }

// Close closes the set. The returned channel closes once no call of ready is
// running; do not wait for it under a lock that ready takes.
func (s *Set) Close() <-chan struct{} {
	_ = s.file.Close() // it holds nothing that could be lost
	return s.stopped
}
