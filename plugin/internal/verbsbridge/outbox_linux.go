package verbsbridge

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/verbs/driver"
)

// The hot path waits for the pump for at most patience slices, and then not again
// until the pump has moved. Counting slices leaves out the time for which this
// process was itself off the processor.
const (
	patience      = 20
	patienceSlice = 20 * time.Millisecond
)

// client is what the hot path needs of a [bridge.Client].
type client interface {
	Err() error
	Gone() <-chan struct{}
	Break(reason error) error
}

// outbox is the host's end of the request ring.
type outbox struct {
	client
	format format
	bell   *bridge.Bell
	// overdue is 1<<32 plus a mark that the pump did not reach in time, or 0.
	overdue atomic.Uint64

	mu   sync.Mutex
	ring *bridge.Ring
}

// reserve returns a record, or ErrQueueFull if the pump does not make room. The
// caller holds mu.
func (o *outbox) reserve(n int) ([]byte, error) {
	record, err := o.ring.Reserve(n)
	if record == nil && err == nil {
		o.await(o.publish())
		record, err = o.ring.Reserve(n)
	}
	switch {
	case err != nil:
		return nil, o.Break(err)
	case record == nil:
		return nil, driver.ErrQueueFull
	}
	return record, nil
}

// publish returns a mark for await. The caller holds mu.
func (o *outbox) publish() uint32 {
	mark := o.ring.Publish()
	// The pump sets the flag and then looks at the ring, so one sees the other.
	if asleep := o.ring.Flag(flagAsleep); asleep.Load() != 0 {
		asleep.Store(0)
		o.bell.Ring()
	}
	return mark
}

// stalled reports whether the pump is known to be stuck.
func (o *outbox) stalled() bool {
	overdue := o.overdue.Load()
	if overdue == 0 {
		return false
	}
	if !o.ring.Await(uint32(overdue), 0) {
		return true
	}
	o.overdue.CompareAndSwap(overdue, 0)
	return false
}

// await reports whether the driver has got all that came before the mark.
func (o *outbox) await(mark uint32) bool {
	if o.stalled() {
		return false
	}
	for range patience {
		if o.ring.Await(mark, patienceSlice) {
			return true
		}
		if o.Err() != nil {
			return false
		}
	}
	o.overdue.Store(1<<32 | uint64(mark))
	return false
}

// command publishes a record that is only a head.
func (o *outbox) command(h head) (mark uint32, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	record, err := o.reserve(headLen)
	if err != nil {
		return 0, err
	}
	h.put(record)
	return o.publish(), nil
}

// ask is command and await.
func (o *outbox) ask(h head) (done bool) {
	mark, err := o.command(h)
	return err == nil && o.await(mark)
}
