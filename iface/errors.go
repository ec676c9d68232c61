package iface

import "errors"

var (
	// ErrNoInterface means that the device offers no version of the GUID.
	ErrNoInterface = errors.New("no such interface")
	// ErrVersion means that the device offers the GUID, but in no version that
	// meets the request. The error that wraps it lists the versions offered.
	ErrVersion = errors.New("interface version not offered")
	// ErrBadTable means that a driver answered with a table that breaks the
	// rules of its interface.
	ErrBadTable = errors.New("malformed interface table")
	// ErrClosed means that the device or object was closed before the call.
	ErrClosed = errors.New("already closed")
	// ErrRemoved is what every call of every interface returns, and every
	// waiter wakes with, once the device has gone away. Calls that destroy an
	// object still succeed.
	ErrRemoved = errors.New("device removed")
)
