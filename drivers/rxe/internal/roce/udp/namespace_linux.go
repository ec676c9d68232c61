package udp

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/ownfd"
)

// newBeside returns a new socket in the network namespace of fd. A program may have
// opened its device on a thread that was in another namespace than the caller's.
func (fd descriptor) newBeside(open func() (descriptor, error)) (descriptor, error) {
	made, err := open()
	if err != nil || made.namespace() == fd.namespace() {
		return made, err
	}
	made.close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = fd.visitNamespace(func() (err error) {
			made, err = open()
			return err
		})
	}()
	<-done
	return made, err
}

// namespace returns 0 before Linux 5.14.
func (fd descriptor) namespace() uint64 {
	cookie, err := unix.GetsockoptUint64(int(fd), unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	if err != nil {
		return 0
	}
	return cookie
}

// visitNamespace needs the privilege that entering the namespace needed before. The
// calling goroutine must end afterwards: that ends its thread, if it could not return.
func (fd descriptor) visitNamespace(call func() error) error {
	there, err := unix.IoctlRetInt(int(fd), unix.SIOCGSKNS)
	if err != nil {
		return err
	}
	defer unix.Close(there)
	runtime.LockOSThread()
	home, err := ownfd.Keep(unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0))
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer unix.Close(home)
	if err := unix.Setns(there, unix.CLONE_NEWNET); err != nil {
		runtime.UnlockOSThread()
		return err
	}
	err = call()
	if unix.Setns(home, unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return err
}
