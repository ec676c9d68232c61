package verbsbridge

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/verbena/verbena/internal/spin"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/verbs/driver"
)

const (
	// A caller who spins yields now and then, since the pump may need its
	// processor: after this many empty calls, and then once in yieldEvery.
	yieldAfter, yieldEvery = 256, 64
	// maxVoid is how many void tickets one Poll skips. It is more than a ring holds.
	maxVoid = 1024
)

var errPoll = errors.New("the plugin's driver cannot poll the CQ; its log tells why")

// completionQueue is the host's end of a CQ.
type completionQueue struct {
	out        *outbox
	ledgers    *ledgers
	ring       *bridge.Ring
	handle     handle
	timestamps bool

	empty    uint // polls in a row
	notified chan struct{}
	// late is set when the pump did not arm the CQ in time. A completion may then
	// come before the arming and after the Poll that should have found it.
	late atomic.Bool
}

func (q *completionQueue) poll(wcs []driver.WC) (n int, err error) {
	if err := q.out.Err(); err != nil {
		return 0, err
	}
	// Reading first leaves the line shared while the flag stays set.
	if wanted := q.ring.Flag(flagWanted); wanted.Load() == 0 {
		wanted.Store(1)
	}
	var fault uint32
	for asked := false; ; asked = true {
		// The pump sets these after it publishes, so they are read before the ring.
		current := q.ring.Flag(flagCurrent).Load() != 0
		fault = q.ring.Flag(flagFault).Load()
		got, err := q.take(wcs[n:])
		if n += got; err != nil {
			return 0, q.out.Break(err)
		}
		if n == len(wcs) || current || asked && got == 0 || q.out.stalled() || !q.out.ask(head{kind: recordWatch, target: q.handle}) {
			break
		}
	}
	switch {
	case n > 0:
		q.empty = 0
	case fault == faultOverrun:
		return 0, driver.ErrOverrun
	case fault != faultNone:
		return 0, errPoll
	default:
		if q.empty++; q.empty >= yieldAfter && q.empty%yieldEvery == 0 {
			spin.Yield()
		}
	}
	return n, nil
}

// take skips void tickets, such as those of a QP that was reset or destroyed.
func (q *completionQueue) take(wcs []driver.WC) (n int, err error) {
	defer q.ring.Release()
	for void := 0; n < len(wcs) && void < maxVoid; {
		record, err := q.ring.Next()
		if record == nil {
			return n, err
		}
		if known := completionLenOf(q.timestamps); !fits(record, known) {
			return n, fmt.Errorf("%w: a completion of %d bytes, and the agreed version has %d", bridge.ErrRing, len(record), known)
		}
		getCompletion(record, &wcs[n])
		if q.ledgers.redeem(&wcs[n]) {
			n++
		} else {
			void++
		}
	}
	return n, nil
}

func (q *completionQueue) arm(solicitedOnly bool) error {
	h := head{kind: recordArm, target: q.handle}
	if solicitedOnly {
		h.flags = driver.FlagSolicited
	}
	if q.out.Err() == nil && !q.out.ask(h) {
		q.late.Store(true)
		q.notify()
	}
	return q.out.Err()
}

func (q *completionQueue) notify() {
	select {
	case q.notified <- struct{}{}:
	default:
	}
}

func (q *completionQueue) wait(ctx context.Context) error {
	if len(q.notified) == 0 { // a notification that is kept counts before the context
		select {
		case <-q.notified:
			q.notify()
		case <-q.out.Gone():
			return q.out.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	// After a late arming the caller is woken to look again, once that is of use.
	for q.late.Load() && q.out.stalled() && q.out.Err() == nil {
		select {
		case <-time.After(patienceSlice):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	q.late.Store(false)
	<-q.notified
	return q.out.Err()
}
