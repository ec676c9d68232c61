package congestion

import "time"

const (
	maxReorderWait = 50 * time.Millisecond
	// The wait halves in each reorderMemory without a late packet.
	reorderMemory = 4 * time.Second
)

// Reordering learns how late a path delivers the packets that it reorders. Its zero value
// takes the path to keep the order, so that a loss is reported at once.
type Reordering struct {
	wait   time.Duration
	seenAt time.Duration
}

// Wait returns how long to wait for a packet once a later one has come.
func (r *Reordering) Wait(now time.Duration) time.Duration {
	return r.wait >> ((now - r.seenAt) / reorderMemory)
}

// Late takes a packet that came so long after a later one, and was not sent again.
func (r *Reordering) Late(now, by time.Duration) {
	r.wait = max(r.Wait(now), min(2*by+timerGrain/4, maxReorderWait))
	r.seenAt = now
}

// Lost takes a packet that was waited for in vain.
func (r *Reordering) Lost() { r.wait -= r.wait / 8 }
