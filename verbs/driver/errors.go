package driver

import "errors"

var (
	// ErrInvalid means that an argument is wrong, or wrong in this state.
	ErrInvalid = errors.New("invalid argument")
	// ErrLimit means that the device or the process has no room for more.
	ErrLimit = errors.New("limit exceeded")
	// ErrBusy means that the object is still used by another.
	ErrBusy = errors.New("still in use")
	// ErrQueueFull means that a queue has no free slot. Posting returns it
	// unwrapped, because it must not allocate.
	ErrQueueFull = errors.New("queue is full; poll for completions first")
	// ErrOverrun means that a CQ has lost a completion, and is of no more use.
	ErrOverrun = errors.New("completion queue overrun; poll sooner or make it deeper")
)
