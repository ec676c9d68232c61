//go:build linux

package eventq

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func open(t require.TestingT) (q *Queue[int], done func()) {
	q, err := New[int]()
	require.NoError(t, err)
	return q, func() {
		q.Close()
		require.NoError(t, unix.Close(q.FD()))
	}
}

// ready repeats a poll that a signal has interrupted.
func ready(t require.TestingT, poll func() (int, error)) bool {
	n, err := poll()
	for err == unix.EINTR { //nolint:errorlint // a bare errno
		n, err = poll()
	}
	require.NoError(t, err)
	return n == 1
}

func TestReadableExactlyWhileItHoldsEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q, done := open(t)
		defer done()
		var model []int
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				event := rapid.IntRange(0, 2).Draw(t, "event")
				q.Push(event)
				model = append(model, event)
			},
			"pop": func(t *rapid.T) {
				event, ok := q.Pop(nil)
				require.Equal(t, len(model) > 0, ok)
				if ok {
					require.Equal(t, model[0], event)
					model = model[1:]
				}
			},
			"remove": func(t *rapid.T) {
				var kept []int
				for _, event := range model {
					if event != 0 {
						kept = append(kept, event)
					}
				}
				require.Len(t, q.Remove(func(event int) bool { return event == 0 }), len(model)-len(kept))
				model = kept
			},
			"": func(t *rapid.T) {
				fds := []unix.PollFd{{Fd: int32(q.FD()), Events: unix.POLLIN}}
				require.Equal(t, len(model) > 0, ready(t, func() (int, error) { return unix.Poll(fds, 0) }))
			},
		})
	})
}

// More events than a socket has room for bytes.
func TestEachEventIsAnEdge(t *testing.T) {
	q, done := open(t)
	defer done()
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	require.NoError(t, err)
	defer unix.Close(epoll)
	require.NoError(t, unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, q.FD(), &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET}))
	edge := func() (int, error) { return unix.EpollWait(epoll, make([]unix.EpollEvent, 1), 0) }
	for event := range 2000 {
		q.Push(event)
		require.True(t, ready(t, edge), event)
		require.False(t, ready(t, edge), event)
	}
}

func TestAnEventDoesNotAllocate(t *testing.T) {
	q, done := open(t)
	defer done()
	require.Zero(t, testing.AllocsPerRun(100, func() {
		q.Push(1)
		q.Pop(nil)
	}))
}
