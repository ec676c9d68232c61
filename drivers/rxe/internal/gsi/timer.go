package gsi

import (
	"container/heap"
	"net/netip"
	"time"

	"github.com/verbena/verbena/cm/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// timer is the one thing that an ID waits for; its state tells which.
type timer struct {
	at      time.Time
	index   int // in the heap, or -1
	retries int
	// earliestEnd is until when the peer has asked us to wait, in its request or by an MRA.
	earliestEnd time.Time
	hasMRA      bool
}

// timerHeap orders IDs by their timers.
type timerHeap []*ID

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].timer.at.Before(h[j].timer.at) }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].timer.index, h[j].timer.index = i, j
}

func (h *timerHeap) Push(x any) {
	id := x.(*ID)
	id.timer.index, *h = len(*h), append(*h, id)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	id := (*h)[last]
	(*h)[last], *h, id.timer.index = nil, (*h)[:last], -1
	return id
}

func (m *Machine) schedule(id *ID, at time.Time) {
	m.unschedule(id)
	id.timer.at = at
	heap.Push(&m.timers, id)
}

func (m *Machine) unschedule(id *ID) {
	if id.timer.index >= 0 {
		heap.Remove(&m.timers, id.timer.index)
	}
}

func (m *Machine) startRetries(now time.Time, id *ID) {
	id.timer.retries, id.timer.hasMRA = 0, false
	id.timer.earliestEnd = now.Add(peerTime(id.responseTime))
	m.scheduleRetry(now, id)
}

// peerTime returns a time that a peer asks for, within bounds.
func peerTime(code uint8) time.Duration { return verbs.ACKTimeout(min(code, maxServiceCode)) }

// scheduleRetry adds up to an eighth at random, so that a burst which overflowed
// the peer does not come again as a burst.
func (m *Machine) scheduleRetry(now time.Time, id *ID) {
	wait := firstRetry
	for range id.timer.retries {
		wait = min(2*wait, lastRetry)
	}
	m.schedule(id, now.Add(wait+time.Duration(m.random()%uint64(wait/8))))
}

// onDelay handles an MRA. The message is still sent again meanwhile, because a
// REJ is not: if it is lost, only a duplicate brings another. Just the first MRA
// counts, or the answers to those duplicates would keep us waiting for ever.
func (m *Machine) onDelay(now time.Time, from netip.AddrPort, msg *Message) {
	id := m.find(from, msg)
	if id != nil && !id.timer.hasMRA && (id.state == reqSent && msg.About == aboutREQ || id.state == repSent && msg.About == aboutREP) {
		id.timer.hasMRA = true
		id.timer.earliestEnd = now.Add(max(peerTime(msg.ServiceTimeout), id.timer.earliestEnd.Sub(now)))
	}
}

// Deadline returns when Tick is next due, if it is.
func (m *Machine) Deadline() (time.Time, bool) {
	if len(m.timers) == 0 {
		return time.Time{}, false
	}
	return m.timers[0].timer.at, true
}

// Tick handles the timers that are due.
func (m *Machine) Tick(now time.Time) {
	for len(m.timers) > 0 && !m.timers[0].timer.at.After(now) {
		id := m.timers[0]
		switch {
		case id.state == timeWait:
			m.waiting--
			m.forget(id)
		case id.state == reqReceived || id.state == repReceived:
			m.abort(now, id, driver.ReasonTimeout, nil, driver.Event{Type: driver.EventRejected, Reason: driver.ReasonTimeout})
		case id.timer.retries < maxRetries || now.Before(id.timer.earliestEnd):
			id.timer.retries++
			m.repeat(id)
			m.scheduleRetry(now, id)
		case id.state == dreqSent:
			m.finish(now, id, driver.Event{Type: driver.EventDisconnected})
		default:
			m.abort(now, id, driver.ReasonTimeout, nil, driver.Event{Type: driver.EventUnreachable})
		}
	}
}
