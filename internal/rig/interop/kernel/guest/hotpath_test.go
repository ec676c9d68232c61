//go:build guest && linux

package guest

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/verbs"
)

// spin polls until n completions have come, and reports whether all succeeded.
func (e *end) spin(n int) bool {
	var wcs [4]verbs.WC
	for n > 0 {
		got, err := e.cq.Poll(wcs[:min(n, len(wcs))])
		for _, wc := range wcs[:got] {
			if wc.Status != verbs.StatusSuccess {
				return false
			}
		}
		if n -= got; err != nil {
			return false
		}
	}
	return true
}

func TestPostAndPollAllocateNothing(t *testing.T) {
	eachDriver(t, func(t *testing.T, prefix string) {
		a, b := newPair(t, prefix+"rxe0", prefix+"rxe0")
		ok := true
		allocs := testing.AllocsPerRun(100, func() {
			_, recvErr := b.qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{b.mr.SGE()}})
			_, sendErr := a.qp.PostSend(
				verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{a.mr.Slice(0, 64)}, Remote: b.mr.Remote()},
				verbs.SendWR{Op: verbs.OpSend, Inline: []byte("ping")})
			ok = ok && recvErr == nil && sendErr == nil && a.cq.Arm(true) == nil && a.spin(2) && b.spin(1)
		})
		require.True(t, ok)
		require.Zero(t, allocs)
	})
}

// TestTracedPhases is run under strace. It marks where each phase starts and
// ends with a system call that names it.
func TestTracedPhases(t *testing.T) {
	eachDriver(t, func(t *testing.T, prefix string) {
		a, b := newPair(t, prefix+"rxe0", prefix+"rxe0")
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		phase := func(name string, run func() error) {
			_ = unix.Access("/phase/"+prefix+name, 0) // only a mark
			err := run()
			_ = unix.Access("/phase/", 0)
			require.NoError(t, err)
		}
		const batches, batch = 10, 8
		times := func(n int, post func() (int, error)) func() error {
			return func() (err error) {
				for i := 0; i < n && err == nil; i++ {
					_, err = post()
				}
				return err
			}
		}
		sends := make([]verbs.SendWR, batch)
		for i := range sends {
			sends[i] = verbs.SendWR{Op: verbs.OpSend, SGL: a.sgl(0, 64)}
		}
		recv := verbs.RecvWR{SGL: b.sgl(0, 64)}
		phase("recv", times(batches*batch, func() (int, error) { return b.qp.PostRecv(recv) }))
		phase("send", times(batches, func() (int, error) { return a.qp.PostSend(sends...) }))
		ok := false
		phase("poll", func() error { ok = a.spin(batches*batch) && b.spin(batches*batch); return nil })
		require.True(t, ok)
	})
}
