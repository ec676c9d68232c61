// Package ownfd tells a C program's process which descriptors are the device's. Such
// a program may close all that it did not open, put its own at any low number, or fork.
//
// A driver passes each descriptor that it opens through this package:
//
//	fd, err := ownfd.Keep(unix.Socket(domain, kind, 0))
//
// In a Go program there is no [Guard], and that does nothing.
package ownfd

import (
	"sync"
	"syscall"
)

// Guard protects descriptors from the program.
type Guard interface {
	// Keep protects fd. With move it may give it another number, which it returns.
	Keep(fd int, move bool) int
	// Crowd has all that open opens get numbers that the program does not use.
	Crowd(open func())
}

var (
	guard    Guard
	crowding sync.Mutex
)

// SetGuard must come before any device is opened.
func SetGuard(g Guard) { guard = g }

// Keep takes the results of a call that opens a descriptor, and returns those to use instead.
func Keep(fd int, err error) (int, error) {
	if err != nil {
		return fd, err
	}
	return Move(fd), nil
}

// Move returns the descriptor to use instead of fd.
func Move(fd int) int {
	if guard == nil {
		return fd
	}
	return guard.Keep(fd, true)
}

// Brief takes the results of a call that opens a file or a connection of package os or
// net, and returns them. Its number cannot change, so it should be closed soon.
func Brief[T any](opened T, err error) (T, error) {
	if guard == nil || err != nil {
		return opened, err
	}
	if conn, ok := any(opened).(syscall.Conn); ok {
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { guard.Keep(int(fd), false) }) // it fails only once closed
		}
	}
	return opened, nil
}

// Lasting calls open, which opens a file or a listener of package os or net and does not block.
func Lasting[T any](open func() (T, error)) (opened T, err error) {
	if guard == nil {
		return open()
	}
	crowding.Lock()
	defer crowding.Unlock()
	guard.Crowd(func() { opened, err = Brief(open()) })
	return opened, err
}
