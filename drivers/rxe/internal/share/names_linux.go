package share

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

// version is that of the names, the messages and the BPF program. Builds that differ
// in it do not share a port.
const version = 1

// name returns an abstract name, which like the port belongs to the network namespace.
func (m *Member) name(what string) string {
	return fmt.Sprintf("@verbena/port/%d/%d/%v/%d/%s", version, os.Geteuid(), m.config.Addr, m.config.Scope, what)
}

func (m *Member) slotName(slot int) string { return m.name(strconv.Itoa(slot)) }

func listen(name string) (*net.UnixListener, error) {
	return net.ListenUnix("unixpacket", &net.UnixAddr{Name: name})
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
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			holder, _ := dial(m.name("lock"))
			defer holder.close()
			if holder == nil {
				return nil, ctx.Err()
			}
			return nil, fmt.Errorf("%s is joining the port: %w", process(holder.pid), ErrStopped)
		}
	}
}

// scan returns the slots that others have claimed, in order. It takes a few ms.
func (m *Member) scan() (slots []int) {
	m.mu.Lock()
	own := maps.Clone(m.slots)
	m.mu.Unlock()
	prefix := m.name("")
	fd := -1
	defer func() { closeFD(fd) }()
	for slot := 1; slot < wire.Slots; slot++ {
		if own[slot] != nil {
			continue
		}
		if fd < 0 {
			fd, _ = unixSocket() // on failure nobody is found, and the probe of a new socket tells
		}
		// A socket that was refused can try again.
		switch err := unix.Connect(fd, &unix.SockaddrUnix{Name: prefix + strconv.Itoa(slot)}); {
		case err == nil:
			closeFD(fd)
			fd = -1
			slots = append(slots, slot)
		case errors.Is(err, unix.EAGAIN):
			slots = append(slots, slot)
		}
	}
	return slots
}

func unixSocket() (int, error) {
	return unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
}

// recentScan is scan for a caller whom packets drive.
func (m *Member) recentScan() []int {
	const maxAge = 100 * time.Millisecond
	m.mu.Lock()
	others, age := m.others, time.Since(m.scanned)
	m.mu.Unlock()
	if age < maxAge {
		return others
	}
	others = m.scan()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.others = others
	m.scanned = time.Now()
	return others
}
