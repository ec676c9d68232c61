package roce

import (
	"container/heap"
	"math"
	"time"
)

// Never is the deadline of an engine that has no timer running.
const Never = time.Duration(math.MaxInt64)

// Deadline returns the time by which Expire should be called.
func (e *Engine) Deadline() time.Duration {
	if len(e.timers) == 0 {
		return e.lateAt
	}
	return min(e.lateAt, e.timers[0].deadline)
}

// Expire acts on the timers that have run out. Call Run afterwards.
func (e *Engine) Expire(now time.Duration) {
	if e.lateAt <= now {
		e.SendLate()
	}
	for e.Deadline() <= now {
		q := e.timers[0]
		q.stopTimer()
		q.expire()
	}
}

// startTimer starts or moves the QP's one timer.
func (q *QP) startTimer(period time.Duration) {
	q.period, q.deadline = period, q.e.Clock()+period
	if q.timerSlot == 0 {
		heap.Push(&q.e.timers, q)
	} else {
		heap.Fix(&q.e.timers, q.timerSlot-1)
	}
}

func (q *QP) stopTimer() {
	if q.timerSlot != 0 {
		heap.Remove(&q.e.timers, q.timerSlot-1)
	}
}

// timerHeap holds the QPs whose timer runs. A QP's timerSlot is its index plus 1.
type timerHeap []*QP

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].deadline < h[j].deadline }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].timerSlot, h[j].timerSlot = i+1, j+1
}

func (h *timerHeap) Push(x any) {
	q := x.(*QP)
	*h = append(*h, q)
	q.timerSlot = len(*h)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	q := (*h)[last]
	(*h)[last], *h, q.timerSlot = nil, (*h)[:last], 0
	return q
}
