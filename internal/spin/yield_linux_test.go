package spin

import (
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// reader parks a goroutine in the netpoller of a process with one P. Calling wake
// makes its descriptor ready, and woken is set once it has run.
func reader(t *testing.T) (wake func(), woken *atomic.Bool) {
	procs := runtime.GOMAXPROCS(1)
	r, w, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() {
		runtime.GOMAXPROCS(procs)
		assert.NoError(t, r.Close())
		assert.NoError(t, w.Close())
	})
	raw, err := r.SyscallConn()
	require.NoError(t, err)
	woken = new(atomic.Bool)
	var parked atomic.Bool
	go func() {
		_ = raw.Read(func(uintptr) bool { return parked.Swap(true) })
		woken.Store(true)
	}()
	for !parked.Load() {
		runtime.Gosched()
	}
	return func() { _, _ = w.Write([]byte{0}) }, woken
}

func TestCedeRunsAGoroutineThatWaitsInTheNetpoller(t *testing.T) {
	wake, woken := reader(t)
	wake()
	for range 4 { // the two are woken together, and either may run first
		Cede()
	}
	assert.True(t, woken.Load())
}

func TestSpinsThatAllHitDoNotStarveTheNetpoller(t *testing.T) {
	for name, hitAt := range map[string]int{"at once": 1, "in the pure rounds": 3, "after yielding": pureRounds + 3} {
		t.Run(name, func(t *testing.T) {
			wake, woken := reader(t)
			// With the clock stopped, only the count of waits decides.
			synctest.Test(t, func(t *testing.T) {
				var w Waiter
				wake()
				for range 5 * int(cedeAlone/waitCost) {
					polls(t.Context(), &w, hitAt)
				}
				assert.True(t, woken.Load())
			})
		})
	}
}

func TestPausesDoNotStarveTheNetpoller(t *testing.T) {
	wake, woken := reader(t)
	synctest.Test(t, func(t *testing.T) {
		var w Waiter
		wake()
		for range 4 {
			w.Pause()
		}
		assert.True(t, woken.Load())
	})
}

func TestPacerThatAlwaysHasWorkDoesNotStarveTheNetpoller(t *testing.T) {
	wake, woken := reader(t)
	var p Pacer
	p.Start()
	wake()
	for range 4 {
		// As if the time had passed. A sleep would itself let the reader run.
		p.cedeAt -= maxCedeGap
		require.True(t, p.Next(true))
	}
	assert.True(t, woken.Load())
}

// The goroutine is woken by the netpoller while all Ps are idle, as one that serves a
// peer is. It makes only raw system calls, so the runtime's monitor stays asleep. In
// some rounds the sleeper's timer is on the P that goes idle again.
func TestCedingDoesNotStarveTheTimersOfAnIdleP(t *testing.T) {
	setProcs(t, 2)
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	require.NoError(t, err)
	peer := os.NewFile(uintptr(fd), "timerfd")
	defer peer.Close()
	raw, err := peer.SyscallConn()
	require.NoError(t, err)
	for range 30 {
		parked := false
		require.NoError(t, raw.Read(func(uintptr) bool {
			if parked {
				return true
			}
			parked = true
			return !assert.NoError(t, unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(5e6)}, nil))
		}))
		var slept atomic.Bool
		go func() {
			time.Sleep(3 * time.Millisecond)
			slept.Store(true)
		}()
		// Nothing here allocates, since a garbage collection would wake the idle P.
		for cedes := 0; cedes < 500_000 && !slept.Load(); cedes++ {
			Cede()
		}
		require.True(t, slept.Load(), "the timer never fires")
	}
}
