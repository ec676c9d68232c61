//go:build !linux

package gsi

import (
	"errors"
	"net"
	"os"
	"path/filepath"

	"github.com/verbena/verbena/cm/driver"
)

// noticeSocket returns a path in the user's temporary directory.
func noticeSocket(name string) string { return filepath.Join(os.TempDir(), name) }

func listenNotice(name string) (net.Listener, error) {
	if conn, err := net.Dial("unix", name); err == nil {
		_ = conn.Close() // nothing was written
		return nil, driver.ErrAddrInUse
	}
	_ = os.Remove(name) // left by a process that died, if it is there
	return net.Listen("unix", name)
}

// noticeAbsent takes any refusal by the system for absence, since its errors
// for a missing or dead socket vary.
func noticeAbsent(err error) bool {
	failure, ok := errors.AsType[*os.SyscallError](err)
	return ok && failure.Syscall == "connect"
}

func noticeBusy(error) bool { return false }
