//go:build ibverbs && linux && cgo

package ibverbs

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// blockSignals keeps signals from the calling thread until restore is called. The
// signals of faults stay, so that a crash in a provider still has its trace.
func blockSignals() (restore func()) {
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
