package watch

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const once = unix.EPOLLIN | unix.EPOLLONESHOT

// readable returns a descriptor that can be read.
func readable(t *testing.T) int {
	fd, err := unix.Eventfd(1, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Close(fd)) })
	return fd
}

func await[T any](t *testing.T, c <-chan T) T {
	select {
	case value := <-c:
		return value
	case <-time.After(time.Minute):
		panic(t.Name() + ": the event never came")
	}
}

func descriptors(events []unix.EpollEvent) (fds []int) {
	for _, event := range events {
		fds = append(fds, int(event.Fd))
	}
	return fds
}

func TestEachArmingIsReportedOnce(t *testing.T) {
	reports := make(chan []int, 4*batch)
	s, err := New(func(events []unix.EpollEvent) { reports <- descriptors(events) })
	require.NoError(t, err)
	var fds []int
	for range 2*batch + 1 {
		fds = append(fds, readable(t))
	}
	for _, op := range []int{unix.EPOLL_CTL_ADD, unix.EPOLL_CTL_MOD} {
		for _, fd := range fds {
			require.NoError(t, s.Control(op, fd, once))
		}
		var got []int
		for len(got) < len(fds) {
			got = append(got, await(t, reports)...)
		}
		assert.ElementsMatch(t, fds, got)
	}
	await(t, s.Close())
	assert.Empty(t, reports)
}

// busySet returns a set whose goroutine is inside ready, until release is called.
func busySet(t *testing.T) (s *Set, release func()) {
	entered, released := make(chan struct{}, 1), make(chan struct{})
	s, err := New(func([]unix.EpollEvent) {
		entered <- struct{}{}
		<-released
	})
	require.NoError(t, err)
	require.NoError(t, s.Control(unix.EPOLL_CTL_ADD, readable(t), once))
	await(t, entered)
	return s, func() { close(released) }
}

func TestPollTakesTheEventsOfWhatIsInTheSet(t *testing.T) {
	s, release := busySet(t)
	kept, removed := readable(t), readable(t)
	require.NoError(t, s.Control(unix.EPOLL_CTL_ADD, kept, once))
	require.NoError(t, s.Control(unix.EPOLL_CTL_ADD, removed, once))
	require.NoError(t, s.Control(unix.EPOLL_CTL_DEL, removed, 0))
	assert.Equal(t, []int{kept}, descriptors(s.Poll()))
	assert.Empty(t, s.Poll())
	release()
	await(t, s.Close())
}

func TestCloseDoesNotWaitForReadyButItsChannelDoes(t *testing.T) {
	s, release := busySet(t)
	stopped := s.Close()
	select {
	case <-stopped:
		t.Error("the channel closed while ready was running")
	default:
	}
	release()
	await(t, stopped)
}
