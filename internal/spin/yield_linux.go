package spin

import (
	"os"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/ownfd"
)

// Yield lets another thread that waits for this processor run.
func Yield() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// Cede lets the process's other goroutines run, including those that wait in the
// netpoller, which runtime.Gosched leaves waiting for up to 10 ms. It parks on a
// descriptor that is already ready. The first call opens that descriptor, and
// the process keeps it, as it keeps the netpoller's own.
func Cede() {
	// A P that finds the descriptor ready does not look at the timers of idle Ps, and
	// no other thread may be waiting for them. Starting a goroutine wakes one.
	if runtime.GOMAXPROCS(0) > 1 {
		go func() {}()
	}
	if !ceder.park() {
		runtime.Gosched()
	}
}

var ceder readyFile

// readyFile is an eventfd that makes itself ready whenever it is waited for.
type readyFile struct {
	mu     sync.Mutex // guards the other fields, and is held while parked
	conn   syscall.RawConn
	step   func(fd uintptr) bool // signalOnce, bound once so that park allocates nothing
	parked bool
}

// park reports false if the process is out of descriptors.
func (r *readyFile) park() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conn == nil && r.open() != nil {
		return false
	}
	r.parked = false
	return r.conn.Read(r.step) == nil
}

func (r *readyFile) open() error {
	fd, err := ownfd.Keep(unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK))
	if err != nil {
		return err
	}
	r.step = r.signalOnce
	r.conn, err = os.NewFile(uintptr(fd), "cede").SyscallConn()
	return err
}

// signalOnce asks for one wait, and ends it in advance. The netpoller is
// edge-triggered and each write is an edge, so the counter is never read.
func (r *readyFile) signalOnce(fd uintptr) (finished bool) {
	if r.parked {
		return true
	}
	r.parked = true
	one := uint64(1)
	// The kernel reads the eight bytes of one during the call, which cannot block.
	_, _, errno := unix.RawSyscall(unix.SYS_WRITE, fd, uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
	return errno != 0
}
