package bridge

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/shmem"
)

func mapShared(fd, size int) ([]byte, error) { return shmem.Map(fd, 0, size) }

const futexWait, futexWake = 0, 1

// sleepOn sleeps while word holds value. It may return early.
func sleepOn(word *atomic.Uint32, value uint32, limit time.Duration) (timedOut bool) {
	timeout := unix.NsecToTimespec(int64(limit))
	// The kernel uses both pointers only during the call.
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value), uintptr(unsafe.Pointer(&timeout)), 0, 0)
	return errno == unix.ETIMEDOUT
}

func wakeAll(word *atomic.Uint32) {
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, math.MaxInt32) // as in sleepOn
}
