package mad

import (
	"errors"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/mad/driver"
)

var (
	// ErrTimeout means that a request got no answer, however often it was sent.
	ErrTimeout = errors.New("no answer")
	// ErrNoPort means that the device has no such port.
	ErrNoPort = errors.New("no such port")
	// ErrMalformed means that a datagram or an attribute breaks its format.
	ErrMalformed = errors.New("malformed datagram")
	// ErrAborted means that one side gave up a transfer of many segments.
	ErrAborted = errors.New("RMPP transfer aborted")

	// ErrInvalid means that an argument is wrong.
	ErrInvalid = driver.ErrInvalid
	// ErrBusy means that another agent serves the requests that were asked for.
	ErrBusy = driver.ErrBusy
	// ErrLimit means that something is larger than this package or the device
	// allows.
	ErrLimit = driver.ErrLimit
	// ErrClosed means that the port or the agent has been closed.
	ErrClosed = iface.ErrClosed
	// ErrRemoved means that the device has gone away.
	ErrRemoved = iface.ErrRemoved
)
