package spin

import "golang.org/x/sys/unix"

// Yield lets another thread that waits for this processor run.
func Yield() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
