package uverbs

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// WithDomainFile calls open with the descriptor and the flags that stand for the
// config. The kernel holds on to the file itself.
func WithDomainFile(config xrc.DomainConfig, open func(fd int32, flags uint32) error) error {
	if config.Path == "" {
		return open(-1, unix.O_CREAT)
	}
	fd, err := unix.Open(config.Path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("%w: open %s: %w", driver.ErrInvalid, config.Path, err)
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was written
	var flags uint32
	if config.Create {
		flags = unix.O_CREAT
		if config.Exclusive {
			flags |= unix.O_EXCL
		}
	}
	return DomainError(open(int32(fd), flags), config.Path, flags&unix.O_EXCL != 0)
}
