package verbsbridge

import (
	"math"
	"sync/atomic"

	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/verbs/driver"
)

// workQueue is the posting end of a send queue, a receive queue or an SRQ.
type workQueue struct {
	out    *outbox
	ledger *ledger
	handle handle

	maxSGE, maxInline int
	datagram          bool
	// unreliable is set on a receive queue whose senders do not try again. Its
	// receives must be in the device when the post returns, for the caller may
	// then tell a sender by some other way.
	unreliable atomic.Bool
}

func totalLength(sgl []driver.SGE) uint32 {
	var total uint64
	for i := range sgl {
		total += uint64(sgl[i].Length)
	}
	return uint32(min(total, math.MaxUint32))
}

// lock holds the ledger for a whole post: each atomic operation between two records
// would wait for the first one's cache line.
func (q *workQueue) lock() {
	q.out.mu.Lock()
	q.ledger.mu.Lock()
}

// unlock publishes the post, and returns its mark.
func (q *workQueue) unlock() uint32 {
	mark := q.out.publish()
	q.ledger.mu.Unlock()
	q.out.mu.Unlock()
	return mark
}

func (q *workQueue) postSend(wrs []driver.SendWR) (n int, err error) {
	if err := q.out.Err(); err != nil {
		return 0, err
	}
	q.lock()
	for n < len(wrs) && err == nil {
		if err = q.addSend(&wrs[n]); err == nil {
			n++
		}
	}
	q.unlock()
	return n, err
}

func (q *workQueue) addSend(wr *driver.SendWR) error {
	if !q.out.format.hasSend(wr.Op, wr.Flags) {
		return q.out.format.errUnknown
	}
	binds, inline := wr.Op == driver.OpBindMW, wr.Flags&driver.FlagInline != 0
	payload := len(wr.SGL) * sgeLen
	length := totalLength(wr.SGL)
	valid := len(wr.SGL) <= q.maxSGE
	if binds {
		payload, valid = bindLen, wr.Bind != nil
	} else if inline {
		payload = len(wr.Inline)
		length = uint32(len(wr.Inline))
		valid = len(wr.Inline) <= q.maxInline
	} else if wr.Op == driver.OpAtomicWrite {
		length = atomicLen
	}
	if !valid {
		return driver.ErrInvalid
	}
	if q.ledger.full() {
		return driver.ErrQueueFull
	}
	record, err := q.out.reserve(fixedLen(wr.Op) + payload)
	if err != nil {
		return err
	}
	h := head{recordSend, wr.Op, wr.Flags, q.handle, q.ledger.issue(wr.ID, length, wr.Flags&driver.FlagSignaled != 0)}
	h.put(record)
	putSend(record, wr, q.datagram)
	switch rest := record[fixedLen(wr.Op):]; {
	case binds:
		putBind(rest, wr.Bind, bridge.HandleOf(wr.Bind.MW), bridge.HandleOf(wr.Bind.MR))
	case inline:
		copy(rest, wr.Inline)
	default:
		putSGL(rest, wr.SGL)
	}
	return nil
}

func (q *workQueue) postRecv(wrs []driver.RecvWR) (n int, err error) {
	if err := q.out.Err(); err != nil {
		return 0, err
	}
	q.lock()
	for n < len(wrs) && err == nil {
		if err = q.addRecv(&wrs[n]); err == nil {
			n++
		}
	}
	if mark := q.unlock(); n > 0 && q.unreliable.Load() {
		q.out.await(mark)
	}
	return n, err
}

func (q *workQueue) addRecv(wr *driver.RecvWR) error {
	if len(wr.SGL) > q.maxSGE {
		return driver.ErrInvalid
	}
	if q.ledger.full() {
		return driver.ErrQueueFull
	}
	record, err := q.out.reserve(headLen + len(wr.SGL)*sgeLen)
	if err != nil {
		return err
	}
	h := head{kind: recordRecv, target: q.handle, ticket: q.ledger.issue(wr.ID, totalLength(wr.SGL), true)}
	h.put(record)
	putSGL(record[headLen:], wr.SGL)
	return nil
}
