package uverbs

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/ownfd"
)

// OpenNode opens the device's character device.
func (d *Device) OpenNode() (int, error) {
	fd, err := ownfd.Keep(unix.Open(d.Node(), unix.O_RDWR|unix.O_CLOEXEC, 0))
	if err != nil {
		if d.Check() {
			return -1, iface.ErrRemoved
		}
		return -1, fmt.Errorf("open %s: %w; `verbena doctor` tells the remedy", d.Node(), err)
	}
	// A container can be left with the node of a device that is gone, whose number is now another's.
	var stat unix.Stat_t
	if err := unix.Fstatat(fd, "", &stat, unix.AT_EMPTY_PATH); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFCHR || stat.Rdev != unix.Mkdev(d.Major, d.Minor) {
		return -1, errors.Join(fmt.Errorf("%s is not the character device %d:%d of %s; make the node again", d.Node(), d.Major, d.Minor, d.Name), err, unix.Close(fd))
	}
	return fd, nil
}

// CloseFD closes a descriptor.
func CloseFD(fd int) error { return os.NewSyscallError("close", unix.Close(fd)) }

func setNonblock(fd int) error { return unix.SetNonblock(fd, true) }

func readFD(fd int, buf []byte) (int, error) { return unix.Read(fd, buf) }

func errnoName(errno syscall.Errno) string { return unix.ErrnoName(errno) }

func ioctl(fd int, call unsafe.Pointer) syscall.Errno {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), abi.VerbsIoctl, uintptr(call))
	return errno
}

// BlockSignals keeps signals from the calling thread until restore is called. The
// signals of faults stay, so that a crash in a provider still has its trace.
func BlockSignals() (restore func()) {
	runtime.LockOSThread()
	var blocked, before unix.Sigset_t
	for i := range blocked.Val {
		blocked.Val[i] = ^blocked.Val[i]
	}
	blocked.Val[0] &^= 1<<(unix.SIGSEGV-1) | 1<<(unix.SIGBUS-1) | 1<<(unix.SIGILL-1) | 1<<(unix.SIGFPE-1)
	// Setting the mask fails only on bad arguments.
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &before)
	return func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
		runtime.UnlockOSThread()
	}
}

const (
	readWrite = unix.PROT_READ | unix.PROT_WRITE
	anonymous = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
)

// MapDevice maps memory of the device that is open as fd.
func MapDevice(fd int, offset uint64, size, prot int) (unsafe.Pointer, error) {
	return unix.MmapPtr(fd, int64(offset), nil, uintptr(size), prot, unix.MAP_SHARED)
}

// MapZeros maps fresh memory.
func MapZeros(size int) (unsafe.Pointer, error) {
	return unix.MmapPtr(-1, 0, nil, uintptr(size), readWrite, anonymous)
}

// Blank puts zeros in the place of a mapping, in one step. If that fails the old
// pages stay, which is safe too.
func Blank(addr unsafe.Pointer, size int) {
	_, _ = unix.MmapPtr(-1, 0, addr, uintptr(size), readWrite, anonymous|unix.MAP_FIXED|unix.MAP_NORESERVE)
}

// Unmap ends a mapping.
func Unmap(addr unsafe.Pointer, size int) {
	_ = unix.MunmapPtr(addr, uintptr(size)) // fails only on a range that is not a mapping
}
