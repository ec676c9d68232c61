package verbsbridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/verbs/driver"
)

// watchedCQ is a driver's CQ and the ring that it empties into. The pump's lock
// guards it.
type watchedCQ struct {
	driver.CQ
	handle handle
	ring   *bridge.Ring
	// held has left the driver, and found no room in the ring. buffer is its array.
	held, buffer []driver.WC
	fault        uint32
	watched      bool
	xrc          bool // an XRC SRQ completes into it
	timestamps   bool
	news         bool // a completion has left the driver since the last notification

	// A goroutine waits for the driver's notification while the CQ is armed.
	life           context.Context
	cancel         context.CancelFunc
	waiter         sync.WaitGroup
	waiting, armed bool
}

// show sets a flag. Reading first leaves its line shared while it stays the same.
func (q *watchedCQ) show(flag int, value uint32) {
	if word := q.ring.Flag(flag); word.Load() != value {
		word.Store(value)
	}
}

// watch brings the ring up to date, and has the pump keep it so.
func (p *pump) watch(q *watchedCQ) {
	if !q.watched {
		q.watched, p.watched = true, append(p.watched, q)
	}
	q.show(flagWanted, 1)
	p.transfer(q)
}

// transfer moves completions to the ring until the driver has no more or the ring
// is full, and reports whether there were any.
func (p *pump) transfer(q *watchedCQ) (moved bool) {
	more := true
	for !p.stopped {
		for len(q.held) > 0 {
			record, err := q.ring.Reserve(completionLenOf(q.timestamps))
			if err != nil {
				p.stop(fmt.Errorf("the host's completions: %w", err))
			}
			if record == nil {
				q.show(flagCurrent, 0)
				q.ring.Publish()
				return moved
			}
			putCompletion(record, &q.held[0])
			q.held, moved = q.held[1:], true
		}
		if !more {
			break
		}
		q.held = q.buffer[:0]
		more = p.pollOnce(q)
		q.buffer = q.held
	}
	q.ring.Publish()
	q.show(flagFault, q.fault)
	q.show(flagCurrent, 1)
	return moved
}

// pollOnce adds to held, and reports whether the driver may have more.
func (p *pump) pollOnce(q *watchedCQ) (more bool) {
	n, err := q.Poll(p.scratch[:])
	for i := 0; i < n && len(p.refused) > 0; i++ {
		wc := &p.scratch[i]
		if status, ok := p.refused[wc.ID]; ok {
			// Even a flush is replaced: some devices report the stand-in's fault as one.
			delete(p.refused, wc.ID)
			wc.Status = status
		}
	}
	q.held = append(q.held, p.scratch[:n]...)
	q.news = q.news || n > 0
	p.note(q, err)
	return n == len(p.scratch) && err == nil
}

// note records the outcome of a call on the CQ.
func (p *pump) note(q *watchedCQ, err error) {
	switch {
	case err == nil:
		q.fault = faultNone
	case errors.Is(err, iface.ErrRemoved):
		p.stop(err)
	case errors.Is(err, driver.ErrOverrun):
		q.fault = faultOverrun
	case q.fault != faultOther:
		q.fault = faultOther
		slog.Error("the driver cannot poll a CQ", "error", err)
	}
}

// collect takes all completions from the driver. No request is posted meanwhile,
// so they come to an end.
func (p *pump) collect(q *watchedCQ) {
	for !p.stopped && p.pollOnce(q) {
	}
	q.show(flagCurrent, 0)
}

// count returns how many completions have left the driver and not been polled.
func (q *watchedCQ) count() int { return len(q.held) + q.ring.Backlog()/completionSpace }

func (p *pump) arm(q *watchedCQ, solicitedOnly bool) {
	// A driver that notifies of the completions it holds cannot see those that the pump
	// has taken. They do not show whether they were solicited.
	if !solicitedOnly && q.news && q.count() > 0 {
		p.watch(q)
		q.news = false
		q.waiter.Go(func() { p.tell(q) })
		return
	}
	if err := q.Arm(solicitedOnly); err != nil && !errors.Is(err, driver.ErrOverrun) {
		p.stop(fmt.Errorf("arming a CQ: %w", err))
		return
	}
	p.watch(q) // for the Poll that follows
	if q.armed = q.waiting; !q.waiting {
		q.waiting = true
		q.waiter.Go(func() { p.await(q) })
	}
}

// await passes a notification on, after the completions that it is about. It waits
// again if the CQ was armed meanwhile, which may have been after the notification.
func (p *pump) await(q *watchedCQ) {
	for again := true; again; {
		err := q.Wait(q.life)
		p.exclusive(func() {
			again = q.armed && err == nil
			q.waiting, q.armed = again, false
			switch {
			case q.life.Err() != nil:
				q.waiting, again = false, false
			case err == nil || errors.Is(err, driver.ErrOverrun):
				p.watch(q)
				q.news = false
			default:
				p.stop(fmt.Errorf("waiting on a CQ: %w", err))
			}
		})
		if q.life.Err() == nil && (err == nil || errors.Is(err, driver.ErrOverrun)) {
			p.tell(q)
		}
	}
}

// tell gives the host a notification.
func (p *pump) tell(q *watchedCQ) {
	_ = p.bell.Tell(q.handle) // fails only if nobody is left to tell
	p.rouse()
}
