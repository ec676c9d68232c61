package cm

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
)

// Errors of this package wrap one of these, a [*RejectError], an error of verbs
// or registry, errors.ErrUnsupported, or the context's error.
var (
	ErrClosed      = iface.ErrClosed       // this side closed it
	ErrRemoved     = iface.ErrRemoved      // the device has gone
	ErrInvalid     = driver.ErrInvalid     // an argument is wrong
	ErrLimit       = driver.ErrLimit       // the device or the process has no room
	ErrAddrInUse   = driver.ErrAddrInUse   // another listener has the port
	ErrNoRoute     = driver.ErrNoRoute     // no device has the address, or leads to it
	ErrUnreachable = driver.ErrUnreachable // the peer did not answer

	// ErrDisconnected means that the peer ended the connection.
	ErrDisconnected = errors.New("the peer disconnected")
)

// RejectError is the peer's refusal. It wraps syscall.ECONNREFUSED.
type RejectError struct {
	_      struct{}
	Reason Reason
	// PrivateData is what the peer gave to Reject, padded with zeros.
	PrivateData []byte
}

func (e *RejectError) Error() string { return "connection refused: " + e.Reason.String() }

// Unwrap returns syscall.ECONNREFUSED.
func (e *RejectError) Unwrap() error { return syscall.ECONNREFUSED }

// failed names the call and its address in an error, and passes nil on.
func failed(call, address string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cm: %s %s: %w", call, address, err)
}

// causeOf returns the error that a final event stands for, and otherwise nil.
func causeOf(event driver.Event) error {
	switch event.Type {
	case driver.EventRejected:
		return &RejectError{Reason: event.Reason, PrivateData: event.Peer.PrivateData}
	case driver.EventUnreachable:
		return ErrUnreachable
	case driver.EventDisconnected:
		return ErrDisconnected
	default:
		return nil
	}
}

func checkData(data []byte, limit int, message string) error {
	if len(data) > limit {
		return fmt.Errorf("%w: the private data has %d bytes, and the limit of a %s is %d", ErrInvalid, len(data), message, limit)
	}
	return nil
}
