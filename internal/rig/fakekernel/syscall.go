//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"bytes"
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

// syscall serves a trapped system call, or returns errNotOurs.
func (k *Kernel) syscall(c caller) (int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if c.nr == sysStat { // served as newfstatat, which has a directory before the path
		c.nr = unix.SYS_NEWFSTATAT
		copy(c.args[1:], c.args[:2])
	}
	if c.nr == unix.SYS_SOCKET || c.nr == unix.SYS_BIND || c.nr == unix.SYS_SENDMSG {
		return k.netlink(c)
	}
	if c.nr == unix.SYS_OPENAT || c.nr == unix.SYS_NEWFSTATAT {
		switch path := c.shortString(c.args[1]); {
		case path == "" && c.nr == unix.SYS_NEWFSTATAT && k.contextOf(c, c.args[0]) != nil:
			return 0, c.statNode(c.args[2])
		case !strings.HasPrefix(path, nodeDir):
			return 0, errNotOurs
		case path != nodeDir+nodeName || k.removed:
			return 0, unix.ENOENT
		case c.nr == unix.SYS_OPENAT:
			return k.open(c)
		}
		return 0, c.statNode(c.args[2])
	}

	fd := c.args[0]
	if c.nr == unix.SYS_MMAP {
		fd = c.args[4]
	}
	ctx := k.contextOf(c, fd)
	switch {
	case ctx == nil:
		return 0, errNotOurs
	case c.nr == unix.SYS_FSTAT:
		return 0, c.statNode(c.args[1])
	case k.removed:
		return 0, unix.EIO
	case c.nr == unix.SYS_MMAP:
		return 0, k.mmap(ctx, c.args[5], c.args[1])
	}
	ctx.caller = c
	k.pump()
	defer k.pump()
	return 0, ctx.ioctl(c.args[2])
}

func (k *Kernel) contextOf(c caller, fd uint64) *Context {
	id := c.file(int32(fd))
	for _, ctx := range k.contexts {
		if ctx.id == id {
			return ctx
		}
	}
	return nil
}

// mmap lets the real kernel map the file behind the descriptor, if the model agrees.
func (k *Kernel) mmap(ctx *Context, offset, length uint64) error {
	if ctx.hca == nil {
		return unix.EINVAL
	}
	if k.config.Model.Mmap != nil {
		if err := k.config.Model.Mmap(ctx, offset, length); err != nil {
			return err
		}
	}
	clear(k.mappings) // the new mapping may lie where an old one did
	return errNotOurs
}

// shortString returns the start of a C string: enough to know the device's path.
func (c caller) shortString(addr uint64) string {
	var b [64]byte
	local := []unix.Iovec{{Base: &b[0], Len: uint64(len(b))}}
	// A string at the end of a mapping gives a short read, which will do.
	n, _ := unix.ProcessVMReadv(int(c.tid), local, []unix.RemoteIovec{{Base: uintptr(addr), Len: len(b)}}, 0)
	text, _, _ := bytes.Cut(b[:max(n, 0)], []byte{0})
	return string(text)
}

func (c caller) statNode(addr uint64) error {
	b := abi.Bytes(&unix.Stat_t{Mode: unix.S_IFCHR | 0o666, Nlink: 1, Rdev: unix.Mkdev(nodeMajor, nodeMinor)})
	local := []unix.Iovec{{Base: &b[0], Len: uint64(len(b))}}
	_, err := unix.ProcessVMWritev(int(c.tid), local, []unix.RemoteIovec{{Base: uintptr(addr), Len: len(b)}}, 0)
	return err
}

// errnoOf returns what a kernel driver would answer for an error of the backend.
func errnoOf(err error) unix.Errno {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	switch {
	case errors.Is(err, driver.ErrInvalid):
		return unix.EINVAL
	case errors.Is(err, driver.ErrLimit):
		return unix.ENOMEM
	case errors.Is(err, driver.ErrBusy):
		return unix.EBUSY
	case errors.Is(err, errors.ErrUnsupported):
		return unix.EOPNOTSUPP
	}
	return unix.EIO
}
