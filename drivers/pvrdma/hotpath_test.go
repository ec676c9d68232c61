//go:build linux && (amd64 || arm64)

package pvrdma_test

import (
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/verbs"
)

// hotPath returns a function that makes each call of the data path.
func hotPath(t *testing.T) func() error {
	s := newSide(t)
	srq := must(s.pd.CreateSRQ(verbs.SRQConfig{Depth: 4}))(t)
	rc, ud := s.newQP(t, verbs.QPConfig{}), s.newQP(t, verbs.QPConfig{Type: verbs.UD})
	connect(t, rc, s.newQP(t, verbs.QPConfig{SRQ: srq}))
	ah := must(s.pd.CreateAH(ud.PathTo(ud.Endpoint())))(t)
	small, large := s.sgl(0, 8), s.sgl(100, 100)
	return func() error {
		var errs [6]error
		_, errs[0] = srq.PostRecv(verbs.RecvWR{SGL: large})
		_, errs[1] = ud.PostRecv(verbs.RecvWR{SGL: large})
		errs[2] = s.cq.Arm(true)
		_, errs[3] = rc.PostSend(verbs.SendWR{Op: verbs.OpSend, SGL: small})
		_, errs[4] = ud.PostSend(verbs.SendWR{Op: verbs.OpSend, SGL: small, AH: ah, RemoteQPN: ud.Num(), QKey: verbs.DefaultQKey})
		var wcs [8]verbs.WC
		for done := 0; done < 4 && errs == [6]error{}; {
			n, err := s.cq.Poll(wcs[:])
			done, errs[5] = done+n, err
		}
		if errs != [6]error{} {
			return errors.Join(errs[0], errs[1], errs[2], errs[3], errs[4], errs[5])
		}
		return nil
	}
}

func TestPostAndPollAllocateNothing(t *testing.T) {
	onModel(t, latest, func(t *testing.T) {
		round := hotPath(t)
		require.Zero(t, testing.AllocsPerRun(50, func() {
			if err := round(); err != nil {
				t.Fatal(err)
			}
		}))
	})
}

// The C provider makes no system call on its data path. Here any would end the
// process, but for those with which the Go runtime schedules and preempts.
func TestPostAndPollMakeNoSystemCall(t *testing.T) {
	onModel(t, latest, func(t *testing.T) {
		round := hotPath(t)
		require.NoError(t, round())
		filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}}
		for _, nr := range []uint32{
			unix.SYS_FUTEX, unix.SYS_SCHED_YIELD, unix.SYS_NANOSLEEP, unix.SYS_CLOCK_GETTIME, unix.SYS_MMAP, unix.SYS_MADVISE,
			unix.SYS_RT_SIGRETURN, unix.SYS_RT_SIGPROCMASK, unix.SYS_GETPID, unix.SYS_GETTID, unix.SYS_TGKILL, unix.SYS_EPOLL_PWAIT,
		} {
			filter = append(filter,
				unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: nr, Jf: 1}, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
		}
		// The scheduler wakes the netpoller with a write of 8 bytes. Any uverbs command is longer.
		const thirdArgument = 32
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_WRITE, Jf: 3},
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: thirdArgument},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: 8, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
			unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_KILL_PROCESS})

		var result atomic.Pointer[error]
		go confined(filter, round, &result)
		require.Eventually(t, func() bool { return result.Load() != nil }, time.Minute, time.Millisecond)
		require.NoError(t, *result.Load())
	})
}

// confined runs rounds on a thread that has the filter. It never returns, since
// the runtime would make other calls to end the thread.
func confined(filter []unix.SockFilter, round func() error, result *atomic.Pointer[error]) {
	runtime.LockOSThread()
	var err error
	_, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})))
	if errno != 0 {
		err = errno
	}
	for i := 0; i < 50 && err == nil; i++ {
		err = round()
	}
	result.Store(&err)
	for {
		_ = unix.Nanosleep(&unix.Timespec{Sec: 3600}, nil)
	}
}
