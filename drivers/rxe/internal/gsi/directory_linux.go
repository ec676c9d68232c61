package gsi

import (
	"errors"
	"net"
	"syscall"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/internal/ownfd"
)

// noticeSocket returns an abstract name, which like loopback belongs to the
// network namespace.
func noticeSocket(name string) string { return "@" + name }

func listenNotice(name string) (net.Listener, error) {
	socket, err := ownfd.Lasting(func() (net.Listener, error) { return net.Listen("unix", name) })
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, driver.ErrAddrInUse
	}
	return socket, err
}

func noticeAbsent(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) }

// noticeBusy reports whether the socket's own backlog is full.
func noticeBusy(err error) bool { return errors.Is(err, syscall.EAGAIN) }
