package mad

import (
	"fmt"
	"log/slog"
	"time"
)

// rmppReceiver puts the segments of one message together. It does no I/O.
type rmppReceiver struct {
	head       MAD    // the headers of the first segment; it never changes
	limit      uint64 // of the data
	data       []byte // of the segments so far
	last       uint32 // the last segment that came in order
	windowLast uint32
	announced  uint32 // the length that the first segment gave, if any
	stalls     int    // timeouts since the last progress
}

func (r *rmppReceiver) ack() rmppHeader {
	return rmppHeader{kind: rmppAck, segment: r.last, length: r.windowLast}
}

// take adds a data segment that has no fault. It returns the packet to send back, of
// kind zero if there is none, and whether the message is whole.
func (r *rmppReceiver) take(m *MAD, h rmppHeader) (reply rmppHeader, whole bool) {
	abort := func(reason uint8) (rmppHeader, bool) { return rmppHeader{kind: rmppAbort, status: reason}, false }
	switch {
	case h.segment <= r.last:
		return r.ack(), false // the sender missed an ACK
	case h.segment != r.last+1:
		// One was lost. The sender goes back to the last ACK when it times out,
		// so tell it how far we got when its window ends.
		if h.segment == r.windowLast || h.flags&rmppLast != 0 {
			return r.ack(), false
		}
		return rmppHeader{}, false
	}

	if h.segment == 1 {
		r.announced = h.length
	}
	data, total := m.Data, uint64(h.segment)*rmppPayloadSize
	if whole = h.flags&rmppLast != 0; whole {
		classHeader := uint32(rmppPayloadSize - len(data))
		if h.length < classHeader || h.length > rmppPayloadSize {
			return abort(rmppBadLength)
		}
		data, total = data[:h.length-classHeader], total-rmppPayloadSize+uint64(h.length)
	}
	// What was announced counts the header of the class in each segment.
	if uint64(r.announced)/rmppPayloadSize*uint64(len(m.Data)) > r.limit || uint64(len(r.data)+len(data)) > r.limit {
		return rmppHeader{kind: rmppStop, status: rmppNoResources}, false
	}
	if r.announced != 0 && (whole && total != uint64(r.announced) || !whole && total >= uint64(r.announced)) {
		return abort(rmppBadLength)
	}
	r.data = append(r.data, data...)
	r.last, r.stalls = h.segment, 0
	switch {
	case whole:
		r.windowLast = max(r.windowLast, r.last)
	case r.last >= r.windowLast:
		r.windowLast = r.last + rmppWindow
	default:
		return rmppHeader{}, false
	}
	return r.ack(), whole
}

// segment takes an RMPP packet that answers t. It releases the mutex.
func (a *Agent) segment(t *transaction, m *MAD, h rmppHeader) {
	r := t.incoming
	switch {
	case r != nil && transferOf(&r.head) != transferOf(m):
		// The answer to another attempt, or of another port, has begun already.
		a.mu.Unlock()
		if h.kind == rmppData {
			a.control(m, rmppHeader{kind: rmppStop, status: rmppNoResources})
		}
		return
	case h.fault() != 0:
		a.mu.Unlock()
		a.control(m, rmppHeader{kind: rmppAbort, status: h.fault()})
		a.finish(t, nil, rmppError("this side", h.fault()))
		return
	case h.kind == rmppStop || h.kind == rmppAbort:
		a.mu.Unlock()
		a.finish(t, nil, rmppError("the sender", h.status))
		return
	case h.kind == rmppAck:
		a.mu.Unlock() // our own, which a kernel sends back if nobody serves Get
		return
	case r == nil && h.segment > 1:
		a.mu.Unlock() // ahead of the first segment, which will be sent again
		return
	case r == nil:
		r = &rmppReceiver{head: *m, limit: maxMessage}
		t.incoming = r
	}
	before := r.last
	reply, whole := r.take(m, h)
	if r.last > before {
		a.restartTimer(t, a.options.Timeout)
	}
	if whole {
		a.settled.add(m, reply)
	}
	answer := r.head
	answer.Data = r.data
	a.mu.Unlock()

	if reply.kind != 0 {
		a.control(m, reply)
	}
	switch {
	case whole:
		a.finish(t, &answer, nil)
	case reply.kind == rmppStop:
		a.finish(t, nil, fmt.Errorf("%w: the answer has more than %d bytes", ErrLimit, maxMessage))
	case reply.kind == rmppAbort:
		a.finish(t, nil, rmppError("this side", reply.status))
	}
}

// stalled handles a timeout in the middle of an answer. It releases the mutex.
func (a *Agent) stalled(t *transaction) {
	r := t.incoming
	r.stalls++
	ack, attempts := r.ack(), a.options.Attempts
	switch {
	case r.stalls < attempts:
		a.restartTimer(t, a.options.Timeout)
	case r.stalls == attempts:
		// A sender that is slower than our timeout gets as many attempts too.
		a.restartTimer(t, a.options.Timeout+time.Duration(attempts)*max(0, rmppResendTime-a.options.Timeout))
	default:
		a.mu.Unlock()
		a.control(&r.head, rmppHeader{kind: rmppAbort, status: rmppTooManyRetries})
		a.finish(t, nil, fmt.Errorf("%w after segment %d", ErrTimeout, ack.segment))
		return
	}
	a.mu.Unlock()
	a.log(slog.LevelInfo, "RMPP transfer stalled, acknowledging again", &r.head, "segment", ack.segment)
	a.control(&r.head, ack)
}
