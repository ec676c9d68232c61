package uverbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/ownfd"
	"github.com/verbena/verbena/verbs/driver"
)

// EventFile is a completion channel, or a context's stream of asynchronous
// events, in Go's netpoller. One goroutine at a time waits on it.
type EventFile struct {
	device      *Device
	file        *os.File
	fd          int
	conn        syscall.RawConn
	interrupted chan struct{}
	woken       atomic.Bool // Wake was called, and no Wait has returned for that
}

// NewEventFile takes over the descriptor, even if it fails.
func (d *Device) NewEventFile(fd int) (*EventFile, error) {
	if err := setNonblock(fd); err != nil {
		return nil, errors.Join(err, CloseFD(fd))
	}
	fd = ownfd.Move(fd)
	file := os.NewFile(uintptr(fd), d.Name+" events")
	conn, err := file.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &EventFile{device: d, file: file, fd: fd, conn: conn, interrupted: make(chan struct{}, 1)}, nil
}

// FD returns the descriptor, which may have another number than NewEventFile was given.
func (f *EventFile) FD() int { return f.fd }

// Close wakes the waiter. It is idempotent.
func (f *EventFile) Close() { _ = f.file.Close() }

// Wait calls take, which must not block, until it gives something other than
// EAGAIN. An event that is there already is taken even if ctx has ended.
func (f *EventFile) Wait(ctx context.Context, take func(fd int) error) error {
	for !f.device.Gone() {
		if f.woken.Swap(false) {
			return nil
		}
		if err := f.await(ctx, take); !errors.Is(err, errWoken) {
			return err
		}
	}
	return iface.ErrRemoved
}

// Wake has the Wait that is under way, or the next, return nil without an event.
func (f *EventFile) Wake() {
	f.woken.Store(true)
	f.expire()
}

var errWoken = errors.New("woken")

func (f *EventFile) await(ctx context.Context, take func(fd int) error) error {
	var taken error
	var stop func() bool
	err := f.conn.Read(func(fd uintptr) bool {
		taken = take(int(fd))
		if !errors.Is(taken, syscall.EAGAIN) || ctx.Err() != nil {
			return true
		}
		if stop == nil && ctx.Done() != nil {
			stop = context.AfterFunc(ctx, f.interrupt)
		}
		return false
	})
	if stop != nil && !stop() {
		<-f.interrupted
		f.renew()
	}
	switch {
	case err == nil && taken == nil:
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		f.renew()
		return cmp.Or(ctx.Err(), errWoken)
	case err == nil && errors.Is(taken, syscall.EAGAIN):
		return ctx.Err()
	case f.device.Check():
		return iface.ErrRemoved
	case err == nil:
		err = taken
	}
	return fmt.Errorf("wait for an event of %s: %w", f.device.Name, err)
}

func (f *EventFile) interrupt() {
	f.expire()
	f.interrupted <- struct{}{}
}

// A deadline in the past wakes the waiter. Setting one fails only once the file is
// closed, which wakes it too.
func (f *EventFile) expire() { _ = f.file.SetReadDeadline(time.Unix(1, 0)) }
func (f *EventFile) renew()  { _ = f.file.SetReadDeadline(time.Time{}) }

// Read waits for one event of the size of buf.
func (f *EventFile) Read(ctx context.Context, buf []byte) error {
	return f.Wait(ctx, func(fd int) error {
		n, err := readFD(fd, buf)
		if err == nil && n != len(buf) {
			return syscall.EIO
		}
		return err
	})
}

// Event decodes an asynchronous event, whose element is a port or a cookie.
func (d *Device) Event(kind uint32, element uint64) (driver.Event, error) {
	event := driver.Event{Type: driver.EventType(kind)}
	switch event.Type {
	case driver.EventDeviceFatal:
		// This is also how the kernel announces removal, where it does.
		if d.Check() {
			return driver.Event{}, iface.ErrRemoved
		}
	case driver.EventCQError, driver.EventSRQError, driver.EventSRQLimit,
		driver.EventQPFatal, driver.EventQPInvalidRequest, driver.EventQPAccessError, driver.EventEstablished,
		driver.EventSQDrained, driver.EventPathMigrated, driver.EventMigrationError, driver.EventLastWQE:
		event.Cookie = element
	default: // also the types that newer kernels add, such as a change of speed
		event.Port = uint8(element)
	}
	return event, nil
}
