package bridge

import (
	"time"

	"github.com/verbena/verbena/internal/spin"
)

const (
	// A reader that is running answers within the rounds, and one that has to be
	// woken, or shares our processor, within the time.
	awaitRounds = 512
	awaitSpin   = 20 * time.Microsecond
)

// Await waits until the reader has released the records before a mark, for at
// most limit, and reports whether it has. Any goroutine of the writer's process
// may call it.
func (r *Ring) Await(mark uint32, limit time.Duration) bool {
	passed := func(head uint32) bool { return int32(head-mark) >= 0 }
	if limit <= 0 {
		return passed(r.head.Load())
	}
	for range awaitRounds {
		if passed(r.head.Load()) {
			return true
		}
	}
	for start := time.Now(); !passed(r.head.Load()); {
		switch waited := time.Since(start); {
		case waited >= limit:
			return false
		case waited < awaitSpin:
			spin.Yield()
		default:
			r.waiting.Store(1)
			// If Release has cleared waiting since, its wake-up may be past.
			if head := r.head.Load(); !passed(head) && r.waiting.Load() != 0 {
				sleepOn(r.head, head, limit-waited)
			}
		}
	}
	return true
}
