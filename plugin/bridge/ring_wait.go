package bridge

import (
	"context"
	"time"
)

// Await waits until the reader has released the records before a mark, for at
// most limit, and reports whether it has. Any goroutine of the writer's process
// may call it.
func (r *Ring) Await(mark uint32, limit time.Duration) bool {
	passed := func(head uint32) bool { return int32(head-mark) >= 0 }
	if limit <= 0 {
		return passed(r.head.Load())
	}
	if r.waiter.Spin(context.Background(), func() bool { return passed(r.head.Load()) }) {
		return true
	}
	// The kernel's word that a sleep has timed out counts too, since the clock may
	// stand still, as it does under testing/synctest.
	start := time.Now()
	for left := limit; left > 0; left = limit - time.Since(start) {
		r.waiting.Store(1)
		head := r.head.Load()
		if passed(head) {
			return true
		}
		// If Release has cleared waiting since, its wake-up may be past.
		if r.waiting.Load() != 0 && sleepOn(r.head, head, left) {
			break
		}
		if passed(r.head.Load()) {
			return true
		}
	}
	return passed(r.head.Load())
}
