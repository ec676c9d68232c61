package verbs

import (
	"errors"
	"fmt"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

// Errors of this package wrap one of these, errors.ErrUnsupported, a [Status]
// or an errno.
var (
	ErrClosed    = iface.ErrClosed     // the object was closed
	ErrRemoved   = iface.ErrRemoved    // the device has gone; only Close still works
	ErrInvalid   = driver.ErrInvalid   // an argument is wrong, or wrong in this state
	ErrLimit     = driver.ErrLimit     // the device or the process has no room
	ErrBusy      = driver.ErrBusy      // another object still uses this one
	ErrQueueFull = driver.ErrQueueFull // no free slot until completions are polled
	ErrOverrun   = driver.ErrOverrun   // a CQ has lost a completion

	ErrTooManySGEs   = errors.New("too many SGEs")
	ErrInlineTooLong = errors.New("inline data too long")
	// ErrEventsLost is returned once by NextEvent after more than 65,536 events
	// were left unread, and the oldest dropped.
	ErrEventsLost = errors.New("asynchronous events were lost")
)

// failed names the call in an error, and passes nil on.
func failed(call string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("verbs: %s: %w", call, err)
}

// limit is a number that the caller chose, and the most that the device allows.
type limit struct {
	field      string
	value, max int
}

func checkLimits(limits ...limit) error {
	for _, l := range limits {
		switch {
		case l.value < 0:
			return fmt.Errorf("%w: %s is %d", ErrInvalid, l.field, l.value)
		case l.value > l.max:
			return fmt.Errorf("%w: %s is %d, and the device allows %d", ErrLimit, l.field, l.value, l.max)
		}
	}
	return nil
}
