package share

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/internal/ownfd"
	"github.com/verbena/verbena/internal/shmem"
)

// version is that of the names, the messages and the BPF program. Builds that differ
// in it do not share a port.
const version = 1

// name returns an abstract name, which like the port belongs to the network namespace.
func (m *Member) name(what string) string {
	return fmt.Sprintf("@verbena/port/%d/%d/%v/%d/%s", version, m.uid, m.config.Addr, m.config.Scope, what)
}

func (m *Member) slotName(slot int) string { return m.name(strconv.Itoa(slot)) }

func listen(name string) (*net.UnixListener, error) {
	return ownfd.Lasting(func() (*net.UnixListener, error) { return net.ListenUnix("unixpacket", &net.UnixAddr{Name: name}) })
}

// lock waits until it has the group's lock, which is a name too.
func (m *Member) lock(ctx context.Context) (unlock func(), err error) {
	for {
		name, err := listen(m.name("lock"))
		if err == nil {
			return func() { _ = name.Close() }, nil // it accepts nobody
		}
		if !errors.Is(err, unix.EADDRINUSE) {
			return nil, err
		}
		holder, _ := m.dial(m.name("lock"))
		holder.awaitHangUp(ctx)
		switch {
		case ctx.Err() == nil:
		case holder == nil:
			return nil, ctx.Err()
		default:
			return nil, fmt.Errorf("%s is joining the port: %w", process(holder.pid), ErrStopped)
		}
	}
}

// awaitHangUp waits until the name that was called is closed, and closes the call.
func (c *call) awaitHangUp(ctx context.Context) {
	if c == nil {
		time.Sleep(retryPause)
		return
	}
	defer c.close()
	defer context.AfterFunc(ctx, c.close)()
	_, _ = c.conn.Read(make([]byte, 1)) // nothing is ever sent
}

// nearSlots above a free one are looked at first. Nearly always, no higher one is claimed
// unless one of them is.
const nearSlots = 32

// otherSlots yields the slots that others have claimed: from a little above a slot down
// to 1, and then from the highest down. Each that it finds wakes a process, and to look
// at all takes a few ms.
func (m *Member) otherSlots(except int) iter.Seq[int] {
	return func(yield func(int) bool) {
		m.mu.Lock()
		own := maps.Clone(m.slots)
		m.mu.Unlock()
		prefix := m.name("")
		fd := -1
		defer func() { shmem.CloseFD(fd) }()
		first := min(except+nearSlots, wire.Slots-1)
		for i := range wire.Slots {
			slot := (first - i + wire.Slots) % wire.Slots
			if slot == 0 || own[slot] != nil || slot == except {
				continue
			}
			if fd < 0 {
				fd, _ = unixSocket() // on failure nobody is found, and the probe of a new socket tells
			}
			err := unix.Connect(fd, &unix.SockaddrUnix{Name: prefix + strconv.Itoa(slot)})
			if err == nil { // only a socket that was refused can try again
				shmem.CloseFD(fd)
				fd = -1
			}
			if (err == nil || errors.Is(err, unix.EAGAIN)) && !yield(slot) {
				return
			}
		}
	}
}

func unixSocket() (int, error) {
	return unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
}
