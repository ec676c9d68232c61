package uverbs

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/uverbs/memlock"
	"github.com/verbena/verbena/verbs/driver"
)

// refusal is an errno together with the sentinel that verbs has for it.
type refusal struct {
	kind  error
	errno syscall.Errno
}

func (r refusal) Error() string {
	return fmt.Sprintf("%v (%s from the device's driver)", r.kind, errnoName(r.errno))
}

func (r refusal) Unwrap() []error { return []error{r.kind, r.errno} }

// Error turns the errno of a failed command into the error that verbs promises.
func (d *Device) Error(errno syscall.Errno) error {
	if d.Check() {
		return iface.ErrRemoved
	}
	switch errno {
	case syscall.EINVAL, syscall.EFAULT, syscall.ENOENT, syscall.ENODATA, syscall.ERANGE, syscall.EBADF, syscall.E2BIG, syscall.EOVERFLOW:
		return refusal{driver.ErrInvalid, errno}
	case syscall.ENOMEM, syscall.ENOSPC, syscall.EMFILE, syscall.ENFILE, syscall.EAGAIN:
		return refusal{driver.ErrLimit, errno}
	case syscall.EBUSY:
		return refusal{driver.ErrBusy, errno}
	case syscall.EOPNOTSUPP, syscall.EPROTONOSUPPORT, syscall.ENOSYS:
		return refusal{errors.ErrUnsupported, errno}
	}
	return errno
}

// PinError adds to the error of a command that pins memory what RLIMIT_MEMLOCK
// has to do with it. A size of 0 stands for one that is not known.
func PinError(err error, size uint64) error {
	explained := memlock.Explain(err, size)
	if explained != err && !errors.Is(err, driver.ErrLimit) { //nolint:errorlint // asks whether it was wrapped
		return fmt.Errorf("%w: %w", driver.ErrLimit, explained)
	}
	return explained
}

// RegisterError explains why memory could not be registered.
func RegisterError(err error, config *driver.MRConfig) error {
	if errors.Is(err, syscall.EFAULT) {
		return fmt.Errorf("%w: the memory is not all mapped, is read-only, or is of a file that cannot be pinned", err)
	}
	if config.Kind == driver.MemoryDMABuf {
		return err
	}
	return PinError(err, config.Length)
}

// DeregisterError explains why a region could not be deregistered. Its handle is
// good, so the only invalid thing about it can be a window.
func DeregisterError(err error) error {
	if errors.Is(err, syscall.EINVAL) {
		return fmt.Errorf("%w: a window is bound to the region", refusal{driver.ErrBusy, syscall.EINVAL})
	}
	return err
}

// PathError explains why the kernel refused a path. On RoCE it finds the route
// and the next hop's MAC address there and then.
func PathError(err error, path *driver.AHAttr) error {
	switch {
	case errors.Is(err, syscall.ETIMEDOUT), errors.Is(err, syscall.ENETUNREACH), errors.Is(err, syscall.EHOSTUNREACH):
		return fmt.Errorf("%w: GID %v cannot be reached from GIDIndex %d; check the route and that the peer answers ping: %w", driver.ErrInvalid, path.GID.Addr(), path.GIDIndex, err)
	case errors.Is(err, syscall.ENODATA), errors.Is(err, syscall.ENOENT):
		return fmt.Errorf("%w: GIDIndex %d is a hole in the GID table of port %d", err, path.GIDIndex, path.Port)
	}
	return err
}

// ModifyError explains why the kernel refused a change of a QP.
func ModifyError(err error, attr *driver.QPAttr, mask driver.AttrMask) error {
	switch {
	case mask&driver.AttrQKey != 0 && attr.QKey>>31 != 0 && errors.Is(err, syscall.EPERM):
		return fmt.Errorf("%w: QKey %#x is a controlled one, which needs CAP_NET_RAW: %w", driver.ErrInvalid, attr.QKey, err)
	case mask&driver.AttrPath != 0:
		return PathError(err, &attr.Path)
	}
	return err
}

// DomainError explains why an XRC domain could not be opened.
func DomainError(err error, path string, exclusive bool) error {
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return fmt.Errorf("%w: %s has no domain, and Create is not set", refusal{driver.ErrInvalid, syscall.EAGAIN}, path)
	case errors.Is(err, syscall.EINVAL) && exclusive:
		return fmt.Errorf("%w: %s has a domain already, and Exclusive is set", err, path)
	}
	return err
}

// UnlessRemoved returns the error of a call that takes something down, which
// succeeds once the device has gone.
func UnlessRemoved(err error) error {
	if errors.Is(err, iface.ErrRemoved) {
		return nil
	}
	return err
}
