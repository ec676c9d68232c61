//go:build !linux

package uverbs

import (
	"errors"
	"fmt"
	"syscall"
	"unsafe"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/sysfs"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// No device is opened on this system, so only OpenNode is ever reached. The rest
// lets a driver build. Each function is described in its file for Linux.

var errNotLinux = fmt.Errorf("the kernel's RDMA devices need Linux: %w", errors.ErrUnsupported)

var extensions []func(dev sysfs.Device, removed <-chan struct{}) (iface.Offer, bool)

func (d *Device) OpenNode() (int, error)                               { return -1, errNotLinux }
func WithDomainFile(xrc.DomainConfig, func(int32, uint32) error) error { return errNotLinux }
func CloseFD(int) error                                                { return errNotLinux }
func setNonblock(int) error                                            { return errNotLinux }
func readFD(int, []byte) (int, error)                                  { return 0, errNotLinux }
func errnoName(errno syscall.Errno) string                             { return errno.Error() }
func ioctl(int, unsafe.Pointer) syscall.Errno                          { return syscall.ENOSYS }
func BlockSignals() (restore func())                                   { return func() {} }
func MapDevice(int, uint64, int, int) (unsafe.Pointer, error)          { return nil, errNotLinux }
func MapZeros(int) (unsafe.Pointer, error)                             { return nil, errNotLinux }
func Blank(unsafe.Pointer, int)                                        {}
func Unmap(unsafe.Pointer, int)                                        {}
