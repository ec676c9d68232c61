//go:build linux && ibverbs

package main

import "C"

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs"
)

// explain is set by $VERBENA_DEBUG. An errno says little, and the error behind it has the cause.
var explain = os.Getenv("VERBENA_DEBUG") != ""

var errnos = []struct {
	err   error
	errno syscall.Errno
}{
	{errors.ErrUnsupported, syscall.EOPNOTSUPP},
	{iface.ErrNoInterface, syscall.EOPNOTSUPP},
	{verbs.ErrBusy, syscall.EBUSY},
	{verbs.ErrQueueFull, syscall.ENOMEM},
	{verbs.ErrLimit, syscall.ENOMEM},
	{verbs.ErrOverrun, syscall.EOVERFLOW},
	{verbs.ErrRemoved, syscall.EIO},
}

// status returns what a call of the engine does for err: 0, or minus an errno.
func status(err error) C.long {
	if err == nil {
		return 0
	}
	if explain {
		fmt.Fprintf(os.Stderr, "verbena: %v\n", err)
	}
	return -C.long(errnoOf(err))
}

func errnoOf(err error) syscall.Errno {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	for _, known := range errnos {
		if errors.Is(err, known.err) {
			return known.errno
		}
	}
	return syscall.EINVAL
}

// pointer returns what a call of the engine does for a pointer to C memory, or for err.
func pointer[T any](p *T, err error) C.long {
	if err != nil {
		return status(err)
	}
	return C.long(uintptr(unsafe.Pointer(p)))
}
