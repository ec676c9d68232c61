package share

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/internal/shmem"
)

const (
	// A member gets firstWait to answer, and twice as long in each further attempt.
	firstWait = 20 * time.Millisecond
	maxWait   = time.Second
	// A process that ends closes its names and its sockets one after the other. So a
	// port that no member accounts for is another program's only after settleTime.
	settleTime = 20 * time.Millisecond
	retryPause = time.Millisecond
)

// Member is one device's part in a group. Claim and Close are not called at once.
type Member struct {
	config  Config
	uid     int // as of Join, since a server may then give up its privileges
	home    int
	serving sync.WaitGroup
	closing context.Context // ends the calls of other members
	cancel  context.CancelFunc
	// met is set once another member has been in touch.
	met atomic.Bool

	mu      sync.Mutex // guards what follows
	sockets []int      // by index, with no gap
	slots   map[int]*net.UnixListener
	period  broadcastPeriod
}

// Join founds or joins the group of an address, and claims a first slot. An error
// that matches EADDRINUSE means that another user or program has the port. While a
// process that is needed does not answer, Join waits until ctx ends.
func Join(ctx context.Context, config Config) (*Member, error) {
	m := &Member{config: config, uid: os.Geteuid(), slots: map[int]*net.UnixListener{}}
	m.closing, m.cancel = context.WithCancel(context.Background())
	var err error
	m.home, err = m.Claim(ctx)
	if err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// Home returns the first slot, by which other members know this one.
func (m *Member) Home() int { return m.home }

// Socket returns the descriptor of slot 0 or of a slot that was claimed. It is open
// until Close.
func (m *Member) Socket(slot int) int { return m.held()[slot] }

func (m *Member) held() []int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sockets
}

// Claim takes the lowest slot that is free.
func (m *Member) Claim(ctx context.Context) (slot int, err error) {
	if os.Geteuid() != m.uid {
		return 0, errors.New("the process has changed its user, and only that of its first sockets can bind more")
	}
	if m.config.Private {
		slot = max(len(m.held()), 1)
		if slot == wire.Slots {
			return 0, ErrFull
		}
		return slot, m.extend(slot)
	}
	wait := firstWait
	var settled time.Time // when a port that is taken counts as another program's
	for {
		slot, err = m.tryClaim(ctx, wait)
		pause := retryPause
		switch {
		case errors.Is(err, ErrStopped):
			pause = wait // in which others can have the lock
			wait = min(2*wait, maxWait)
			settled = time.Time{}
		case !errors.Is(err, unix.EADDRINUSE) && !errors.Is(err, errMisplaced):
			return slot, err
		case settled.IsZero():
			settled = time.Now().Add(2 * settleTime)
		case time.Now().After(settled):
			return 0, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return 0, err
		}
	}
}

// tryClaim holds the group's lock, since sockets get their indexes in the order in
// which they are bound.
func (m *Member) tryClaim(ctx context.Context, wait time.Duration) (int, error) {
	unlock, err := m.lock(ctx)
	if err != nil {
		return 0, err
	}
	defer unlock()
	slot, name, err := m.nameFreeSlot()
	if err != nil {
		return 0, err
	}
	if err := m.obtain(ctx, slot, wait); err != nil {
		_ = name.Close() // nothing was accepted
		return 0, err
	}
	drain(m.Socket(slot)) // of what was sent to its last owner
	m.mu.Lock()
	defer m.mu.Unlock()
	isHome := len(m.slots) == 0
	m.slots[slot] = name
	m.serving.Go(func() { m.serve(name, isHome) })
	return slot, nil
}

func (m *Member) nameFreeSlot() (int, *net.UnixListener, error) {
	for slot := 1; slot < wire.Slots; slot++ {
		name, err := listen(m.slotName(slot))
		if !errors.Is(err, unix.EADDRINUSE) {
			return slot, name, err
		}
	}
	return 0, nil, ErrFull
}

// obtain gets all sockets up to that of a slot. It binds new ones only when it holds
// all that exist. Members with higher slots hold more, and are asked first.
func (m *Member) obtain(ctx context.Context, slot int, wait time.Duration) error {
	switch held := len(m.held()); {
	case held > slot:
		return nil
	case held == 0 && m.extend(slot) == nil:
		return nil // nobody had the port
	}
	var silent []int // the processes that have not answered
	highest := 0     // of the slots that were found
	tooFew := 0      // so many sockets were not all that exist
	for other := range m.otherSlots(slot) {
		highest = max(highest, other)
		if len(silent) > 0 && ctx.Err() != nil {
			break
		}
		call := m.call(other)
		if call == nil || slices.Contains(silent, call.pid) && call.pid != os.Getpid() && call.pid != 0 {
			call.close()
			continue
		}
		if !m.fetch(call, wait) {
			silent = append(silent, call.pid)
			m.takeFrom(call.pid)
		}
		err := errMisplaced
		if held := len(m.held()); held > min(slot, max(highest, tooFew)) {
			err = m.extend(slot)
			tooFew = len(m.held())
			call.give(m.held(), held) // so that no socket has only one holder, who could be stopped
		}
		call.close()
		if !errors.Is(err, errMisplaced) {
			return err
		}
	}
	switch {
	case highest == 0:
		return m.extend(slot)
	case len(silent) > 0:
		return fmt.Errorf("%s holds sockets of the port: %w", process(silent[0]), ErrStopped)
	case len(m.held()) == 0:
		return unix.EADDRINUSE
	}
	return errMisplaced
}

func process(pid int) string {
	if pid == 0 {
		return "a process in another PID namespace"
	}
	return fmt.Sprintf("process %d", pid)
}

// hold adds sockets, of which the first has that index. It closes those that it has
// already, that would leave a gap, or that are bound elsewhere.
func (m *Member) hold(index int, sockets []int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, fd := range sockets {
		if index+i == len(m.sockets) && index+i < wire.Slots && m.isBoundHere(fd) {
			m.sockets = append(m.sockets, fd)
		} else {
			shmem.CloseFD(fd)
		}
	}
}

// Close leaves the group. Its slots go after its sockets, or one who joins meanwhile
// would take those for another program's.
func (m *Member) Close() {
	m.mu.Lock()
	m.cancel()
	m.mu.Unlock()
	m.serving.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, fd := range slices.Backward(m.sockets) {
		shmem.CloseFD(fd)
	}
	m.sockets = nil
	for _, name := range m.slots {
		_ = name.Close() // a caller that was not served asks another
	}
}
