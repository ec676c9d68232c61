//go:build linux

// Package eventq is a queue of events with a descriptor that a C program waits on,
// in place of the kernel's completion, asynchronous and connection event channels.
package eventq

import (
	"os"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/ownfd"
)

// Queue holds events. Its descriptor is readable exactly while there are some.
//
// The descriptor is one end of a socket pair, which holds one byte while the queue
// is not empty. Only the Queue takes that byte. The program peeks at it, and so
// blocks in C, with the flags and the signal handling of its own choice.
type Queue[T any] struct {
	fd int // the program's end

	mu     sync.Mutex
	reader int // a duplicate of fd, since the program may close that at any time
	writer int // -1 once closed
	events []T
}

// New returns an empty queue. The caller owns its descriptor, which blocks and is
// closed on exec.
func New[T any]() (*Queue[T], error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	reader, err := ownfd.Keep(unix.FcntlInt(uintptr(ends[0]), unix.F_DUPFD_CLOEXEC, 0))
	if err != nil {
		_ = unix.Close(ends[0]) // the first error tells more
		_ = unix.Close(ends[1])
		return nil, os.NewSyscallError("fcntl", err)
	}
	return &Queue[T]{fd: ends[0], reader: reader, writer: ownfd.Move(ends[1])}, nil
}

// FD returns the descriptor to wait on.
func (q *Queue[T]) FD() int { return q.fd }

// Push adds an event. A closed queue drops it.
func (q *Queue[T]) Push(event T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.writer < 0 {
		return
	}
	q.events = append(q.events, event)
	// Each event sends a byte, so that an edge-triggered epoll sees it. The socket
	// has room, since it holds at most one other.
	_ = unix.Send(q.writer, []byte{0}, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	if len(q.events) > 1 {
		q.takeByte()
	}
}

// Pop takes the oldest event. If taken is not nil, it is called with the event
// before any Remove can miss it.
func (q *Queue[T]) Pop(taken func(T)) (event T, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.events) == 0 {
		return event, false
	}
	event = q.events[0]
	if len(q.events) == 1 {
		q.events = slices.Delete(q.events, 0, 1) // which keeps the room for the next
		q.takeByte()
	} else {
		clear(q.events[:1])
		q.events = q.events[1:]
	}
	if taken != nil {
		taken(event)
	}
	return event, true
}

// Remove takes out the events that match, and returns them.
func (q *Queue[T]) Remove(match func(T) bool) (removed []T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.events = slices.DeleteFunc(q.events, func(event T) bool {
		if !match(event) {
			return false
		}
		removed = append(removed, event)
		return true
	})
	if len(removed) > 0 && len(q.events) == 0 {
		q.takeByte()
	}
	return removed
}

// Len returns the number of events.
func (q *Queue[T]) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.events)
}

func (q *Queue[T]) takeByte() {
	var b [1]byte
	// unix.Recvfrom would allocate. The call fails only if the program has read the descriptor itself.
	_, _, _ = unix.Syscall6(unix.SYS_RECVFROM, uintptr(q.reader), uintptr(unsafe.Pointer(&b)), 1, unix.MSG_DONTWAIT, 0, 0)
}

// Close drops the events, and wakes those who wait with an end of file. It leaves FD open.
func (q *Queue[T]) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.writer < 0 {
		return
	}
	_ = unix.Close(q.writer) // a socket has nothing to report
	_ = unix.Close(q.reader)
	q.writer = -1
	q.events = nil
}
