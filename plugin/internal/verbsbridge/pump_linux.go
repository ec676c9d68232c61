package verbsbridge

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/spin"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/verbs/driver"
)

const (
	// The pump stops watching a CQ that the host has not polled for this long, and
	// sleeps once it has had nothing to do or watch for as long.
	linger = 100 * time.Microsecond
	// The clock is read once in clockRounds.
	clockRounds = 32
	// With nothing to do, the pump pauses once in pauseRounds. An empty poll may be
	// how the driver gets its work done, so it does not pause after each.
	pauseRounds = 16
	// roundBytes is how much of the request ring one round takes before it polls.
	roundBytes = 16 << 10
)

// objects is what the hot path needs of a [bridge.Server].
type objects interface {
	Get(kind string, h handle) (any, error)
}

// pump is the plugin's state of a device. One goroutine runs it, which gives the
// driver its requests and polls its CQs.
type pump struct {
	table   *driver.Table
	objects objects
	format  format
	wake    chan struct{}
	// attached is set once, after ring and bell are.
	attached atomic.Bool
	ring     *bridge.Ring
	bell     *bridge.Bell
	running  sync.WaitGroup

	// mu is held for every call of the driver's hot path, and for the control calls
	// that may not overlap with those. contenders makes the pump let go of it.
	contenders atomic.Int32
	mu         sync.Mutex
	stopped    bool // the device has gone or is closed, so requests are dropped
	queues     map[handle]*queuePair
	cqs        map[handle]*watchedCQ
	watched    []*watchedCQ
	batch      batch
	scratch    [32]driver.WC
	// refused has the status for each ticket whose request the driver refused.
	refused map[uint64]driver.Status
}

func (p *pump) init(table *driver.Table, objects objects, format format) {
	p.table = table
	p.objects = objects
	p.format = format
	p.wake = make(chan struct{}, 1)
	p.queues = map[handle]*queuePair{}
	p.cqs = map[handle]*watchedCQ{}
	p.refused = map[uint64]driver.Status{}
}

func (p *pump) start(ring *bridge.Ring, bell *bridge.Bell) {
	p.ring, p.bell = ring, bell
	p.attached.Store(true)
	closed := make(chan struct{})
	p.running.Go(func() { p.run(closed) })
	p.running.Go(func() {
		defer close(closed)
		for {
			if _, err := bell.Wait(); err != nil {
				return
			}
			p.rouse()
		}
	})
}

// close runs after the last control call.
func (p *pump) close() {
	if !p.attached.Load() {
		return
	}
	p.exclusive(func() { p.stopped = true })
	p.bell.Close()
	for _, q := range p.cqs {
		q.cancel()
		q.waiter.Wait()
		q.ring.Close()
	}
	p.running.Wait()
	p.ring.Close()
}

func (p *pump) rouse() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// exclusive runs f between two rounds.
func (p *pump) exclusive(f func()) {
	p.contenders.Add(1)
	p.mu.Lock()
	p.contenders.Add(-1)
	defer p.mu.Unlock()
	f()
}

// catchUp gives the driver all that the host posted before a control call.
func (p *pump) catchUp() {
	if p.attached.Load() && p.ring.Backlog() > 0 {
		p.exclusive(func() { p.drain(p.ring.Backlog()) })
		p.rouse() // it may have been asked to watch
	}
}

func (p *pump) run(closed <-chan struct{}) {
	var waiter spin.Waiter
	busy := false // since the last look
	lastLook := time.Now()
	idle := 0 // rounds in a row
	for n := 1; ; n++ {
		// One wait has one spin. After that the pump stays awake only because the host
		// is polling, and the host may need this processor.
		var worked bool
		if idle == 0 {
			worked = waiter.Spin(context.Background(), p.round)
		} else {
			worked = p.round()
		}
		idle++
		if worked {
			busy = true
			idle = 0
		} else if idle%pauseRounds == 0 {
			waiter.Pause()
		}
		if n%clockRounds != 0 || time.Since(lastLook) < linger {
			continue
		}
		if !p.stayAwake(busy) && !p.sleep(closed) {
			return
		}
		busy = false
		lastLook = time.Now()
	}
}

// round serves the ring and the CQs once, and reports whether there was work.
func (p *pump) round() (worked bool) {
	if p.contenders.Load() > 0 {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	worked = p.drain(roundBytes)
	return p.sweep() || worked
}

// stayAwake reports whether the host has posted or polled since the last call.
func (p *pump) stayAwake(busy bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return (p.cool() || busy) && !p.stopped
}

// sleep reports false once the bell is closed.
func (p *pump) sleep(closed <-chan struct{}) bool {
	asleep := p.ring.Flag(flagAsleep)
	asleep.Store(1)
	defer asleep.Store(0)
	if p.ring.Backlog() > 0 && !p.isStopped() {
		return true
	}
	select {
	case <-p.wake:
		return true
	case <-closed:
		return false
	}
}

func (p *pump) isStopped() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stopped
}

// sweep polls the watched CQs, and reports whether any had completions.
func (p *pump) sweep() (worked bool) {
	for _, q := range p.watched {
		worked = p.transfer(q) || worked
	}
	return worked
}

// cool stops watching the CQs that the host has not polled since the last call,
// and reports whether any is left.
func (p *pump) cool() bool {
	p.watched = slices.DeleteFunc(p.watched, func(q *watchedCQ) bool {
		if q.ring.Flag(flagWanted).Swap(0) != 0 && !p.stopped {
			return false
		}
		q.watched = false
		q.show(flagCurrent, 0)
		return true
	})
	return len(p.watched) > 0
}

// stop removes the device. The caller holds mu.
func (p *pump) stop(cause error) {
	if p.stopped {
		return
	}
	p.stopped = true
	if !errors.Is(cause, iface.ErrRemoved) {
		slog.Error("giving up a device", "error", cause)
	}
	p.running.Go(func() { _ = p.bell.Tell(deviceRemoved) }) // fails only if nobody is left to tell
}
