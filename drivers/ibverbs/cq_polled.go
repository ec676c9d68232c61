//go:build ibverbs && linux && cgo

package ibverbs

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/verbena/verbena/verbs/driver"
)

// The pauses between the polls of a wait.
const (
	shortestPause = 50 * time.Microsecond
	longestPause  = 2 * time.Millisecond
)

// polledCQ gives notifications on a device that has no interrupts, as some EFA
// have not. A wait polls for one completion, which it keeps for the next Poll.
type polledCQ struct {
	pollDevice func([]driver.WC) (int, error)

	mu       sync.Mutex  // a wait runs beside the other calls
	held     []driver.WC // the oldest completion, or none
	armed    bool
	notified bool
}

func newPolledCQ(poll func([]driver.WC) (int, error)) *polledCQ {
	return &polledCQ{pollDevice: poll, held: make([]driver.WC, 0, 1)}
}

func (q *polledCQ) poll(wcs []driver.WC) (n int, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n = copy(wcs, q.held)
	q.held = q.held[:0]
	if n < len(wcs) {
		var more int
		more, err = q.pollDevice(wcs[n:])
		n += more
	}
	if n > 0 {
		q.notify()
	}
	return n, err
}

func (q *polledCQ) notify() {
	q.notified = q.notified || q.armed
	q.armed = false
}

var errSolicitedOnly = fmt.Errorf("a device without interrupts cannot wait for solicited completions only: %w", errors.ErrUnsupported)

func (q *polledCQ) arm(solicitedOnly bool) error {
	if solicitedOnly {
		return errSolicitedOnly
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.armed = true
	return nil
}

func (q *polledCQ) wait(ctx context.Context) error {
	timer := time.NewTimer(shortestPause)
	defer timer.Stop()
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		if notified, err := q.takeNotification(); notified || err != nil {
			return err
		}
		timer.Reset(pause)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-timer.C:
		}
	}
}

func (q *polledCQ) takeNotification() (notified bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.held) == 0 {
		var n int
		n, err = q.pollDevice(q.held[:1])
		q.held = q.held[:n]
	}
	if len(q.held) > 0 {
		q.notify()
	}
	notified = q.notified
	q.notified = false
	return notified, err
}
