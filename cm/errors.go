package cm

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/liveness"
	"github.com/verbena/verbena/verbs"
)

// Errors of this package wrap one of these, a [*RejectError], an error of verbs
// or registry, errors.ErrUnsupported, or the context's error. Where package net
// has an errno for the same trouble, they match that too.
var (
	ErrClosed      = iface.ErrClosed       // this side closed it
	ErrRemoved     = iface.ErrRemoved      // the device has gone
	ErrInvalid     = driver.ErrInvalid     // an argument is wrong
	ErrLimit       = driver.ErrLimit       // the device or the process has no room
	ErrAddrInUse   = driver.ErrAddrInUse   // another listener has the port; EADDRINUSE
	ErrNoRoute     = driver.ErrNoRoute     // no device has the address, or leads to it; EADDRNOTAVAIL or ENETUNREACH
	ErrUnreachable = driver.ErrUnreachable // the peer did not answer; ETIMEDOUT

	// ErrDisconnected means that the peer ended the connection, or has died.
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

// isAnswer reports whether the peer's program has refused, which a name's other
// addresses would not change.
func isAnswer(err error) bool {
	refusal, ok := errors.AsType[*RejectError](err)
	return ok && refusal.Reason == ReasonConsumer
}

// failed names the call and its address in an error, and passes nil on.
func failed(call, address string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrAddrInUse):
		err = alsoIs(err, syscall.EADDRINUSE)
	case errors.Is(err, ErrUnreachable) && !errors.Is(err, syscall.EHOSTUNREACH):
		err = alsoIs(err, syscall.ETIMEDOUT)
	}
	return fmt.Errorf("cm: %s %s: %w", call, address, err)
}

// explainNoRoute gives ErrNoRoute the errno that a socket would have, unless the
// system has given one.
func explainNoRoute(err error, errno syscall.Errno) error {
	if !errors.Is(err, ErrNoRoute) {
		return err
	}
	for _, given := range []error{syscall.EADDRNOTAVAIL, syscall.ENETUNREACH, syscall.EHOSTUNREACH, syscall.EINVAL} {
		if errors.Is(err, given) {
			return err
		}
	}
	return alsoIs(err, errno)
}

// alsoIs returns an error that reads as err, and also matches kind.
func alsoIs(err, kind error) error { return &kindError{err, kind} }

type kindError struct{ err, kind error }

func (e *kindError) Error() string   { return e.err.Error() }
func (e *kindError) Unwrap() []error { return []error{e.err, e.kind} }

// errQPFailed stands for a cause that only a completion can tell.
var errQPFailed = alsoIs(errors.New("the QP has failed; its completions tell why"), syscall.ECONNABORTED)

// failureOf returns why a QP has failed, or otherwise if no failure is known.
func failureOf(qp *verbs.QP, otherwise error) error {
	verdict, failure := liveness.Judge(qp)
	if failure == nil {
		return otherwise
	}
	_, err := qp.Query()
	switch {
	case errors.Is(err, ErrRemoved): // a device that is going away fails its QPs first
		return alsoIs(failure, ErrRemoved)
	case verdict == liveness.Dead:
		return alsoIs(fmt.Errorf("%w: %w", syscall.ECONNRESET, failure), ErrDisconnected)
	case verdict == liveness.Silent:
		return fmt.Errorf("%w: %w", ErrUnreachable, failure)
	}
	return alsoIs(failure, syscall.ECONNABORTED)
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
