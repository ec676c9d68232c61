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

func (q *workQueue) postSend(wrs []driver.SendWR) (n int, err error) {
	if err := q.out.Err(); err != nil {
		return 0, err
	}
	q.out.mu.Lock()
	defer q.out.mu.Unlock()
	for n < len(wrs) && err == nil {
		if err = q.addSend(&wrs[n]); err == nil {
			n++
		}
	}
	q.out.publish()
	return n, err
}

func (q *workQueue) addSend(wr *driver.SendWR) error {
	binds, inline := wr.Op == driver.OpBindMW, wr.Flags&driver.FlagInline != 0
	payload, length, fits := len(wr.SGL)*sgeLen, totalLength(wr.SGL), len(wr.SGL) <= q.maxSGE
	if binds {
		payload, fits = bindLen, wr.Bind != nil
	} else if inline {
		payload, length, fits = len(wr.Inline), uint32(len(wr.Inline)), len(wr.Inline) <= q.maxInline
	}
	if !fits {
		return driver.ErrInvalid
	}
	if q.ledger.full() {
		return driver.ErrQueueFull
	}
	record, err := q.out.reserve(sendLen + payload)
	if err != nil {
		return err
	}
	h := head{recordSend, wr.Op, wr.Flags, q.handle, q.ledger.issue(wr.ID, length, wr.Flags&driver.FlagSignaled != 0)}
	h.put(record)
	var ah handle
	if q.datagram {
		ah = bridge.HandleOf(wr.AH)
	}
	putSend(record, wr, ah)
	switch rest := record[sendLen:]; {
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
	q.out.mu.Lock()
	for n < len(wrs) && err == nil {
		if err = q.addRecv(&wrs[n]); err == nil {
			n++
		}
	}
	mark := q.out.publish()
	q.out.mu.Unlock()
	if n > 0 && q.unreliable.Load() {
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
