package siw

import (
	"sync/atomic"

	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/verbs/driver"
)

// The kernel flushes a QP's rings when the QP fails, and never looks at them again.
// A request that is posted later would not complete, and its program would wait for
// ever. So the driver flushes those itself.

// working asks the kernel whether the QP can still carry requests, and fails the
// QP for good if not.
func (q *queuePair) working() bool {
	attr, err := q.qp.Query()
	if err == nil && attr.State > driver.StateRTS {
		_ = q.fail() // an error is a removal, which the next call reports
	}
	return err == nil && attr.State == driver.StateRTS
}

// fail returns when the kernel has done its own flush, which may be under way.
func (q *queuePair) fail() error {
	err := q.qp.Modify(&driver.QPAttr{State: driver.StateError}, driver.AttrState, uverbs.UData{})
	if err == nil {
		q.failed.Store(true)
	}
	return err
}

func (q *queuePair) change(attr *driver.QPAttr, mask driver.AttrMask) error {
	if mask&driver.AttrState == 0 || attr.State != driver.StateError {
		return q.qp.Modify(attr, mask, uverbs.UData{})
	}
	if err := q.fail(); err != nil {
		return err
	}
	q.flushSends()
	q.flushReceives()
	return nil
}

// flushSends completes what is left in the ring, from the oldest slot on.
func (q *queuePair) flushSends() {
	cq := q.qp.SendCQ.Private.(*completionQueue)
	for i := range uint32(len(q.send.slots)) {
		cq.flush(&q.send.slot(q.send.next+i).entry, q.qp.Num)
	}
}

func (q *queuePair) flushReceives() {
	cq := q.qp.RecvCQ.Private.(*completionQueue)
	for i := range uint32(len(q.recv.slots)) {
		cq.flush(&q.recv.slot(q.recv.next+i).entry, q.qp.Num)
	}
}

// flush completes the request in a slot, if there is one. It may allocate, but
// only a failed QP comes here.
func (q *completionQueue) flush(e *entry, qpn uint32) {
	if !e.pending() {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.late = append(q.late, driver.WC{ID: e.id, QPN: qpn, Status: driver.StatusFlushed})
	q.hasLate.Store(true)
	e.free()
	if atomic.SwapUint32(q.notify, 0) != 0 {
		q.cq.Notify()
	}
}

// takeLate moves the driver's completions into wcs, behind those of the kernel
// that came before them.
func (q *completionQueue) takeLate(wcs []driver.WC) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := q.take(wcs)
	taken := copy(wcs[n:], q.late)
	q.late = q.late[taken:]
	q.hasLate.Store(len(q.late) > 0)
	return n + taken
}
