package mad

import (
	"fmt"
	"log/slog"
)

// rmppReceiver puts the segments of one message together. It does no I/O.
type rmppReceiver struct {
	head       MAD    // the headers of the first segment; it never changes
	data       []byte // of the segments so far
	last       uint32 // the last segment that came in order
	windowLast uint32
	announced  uint32 // the length that the first segment gave, if any
	stalls     int    // timeouts since the last progress
}

func (r *rmppReceiver) ack() rmppHeader {
	return rmppHeader{kind: rmppAck, segment: r.last, length: r.windowLast}
}

// take adds a data segment. It returns the packet to send back, of kind zero if
// there is none, and whether the message is whole.
func (r *rmppReceiver) take(m *MAD, h rmppHeader) (reply rmppHeader, whole bool) {
	abort := func(reason uint8) (rmppHeader, bool) { return rmppHeader{kind: rmppAbort, status: reason}, false }
	switch {
	case h.version != rmppVersion:
		return abort(rmppBadVersion)
	case h.kind != rmppData:
		return abort(rmppBadType)
	case h.segment == 0 || (h.segment == 1) != (h.flags&rmppFirst != 0):
		return abort(rmppBadSegment)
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
	if r.announced > maxMessage || len(r.data)+len(m.Data) > maxMessage {
		return rmppHeader{kind: rmppStop, status: rmppNoResources}, false
	}
	data, total := m.Data, uint64(h.segment)*rmppPayloadSize
	if whole = h.flags&rmppLast != 0; whole {
		classHeader := uint32(rmppPayloadSize - len(data))
		if h.length < classHeader || h.length > rmppPayloadSize {
			return abort(rmppBadLength)
		}
		data, total = data[:h.length-classHeader], total-rmppPayloadSize+uint64(h.length)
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
	case r != nil && r.head.TID != m.TID:
		// The answer to another attempt has begun already.
		a.mu.Unlock()
		if h.kind == rmppData {
			a.control(m, rmppHeader{kind: rmppStop, status: rmppNoResources})
		}
		return
	case h.kind == rmppStop || h.kind == rmppAbort:
		a.mu.Unlock()
		a.finish(t, nil, rmppError("the sender", h.status))
		return
	case r == nil && h.kind == rmppData && h.segment > 1 && h.flags&rmppFirst == 0:
		a.mu.Unlock() // ahead of the first segment, which will be sent again
		return
	case r == nil:
		r = &rmppReceiver{head: *m}
		t.incoming = r
	}
	before := r.last
	reply, whole := r.take(m, h)
	if r.last > before {
		a.restartTimer(t)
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
	ack, giveUp := r.ack(), r.stalls > a.options.Attempts
	if !giveUp {
		a.restartTimer(t)
	}
	a.mu.Unlock()
	if giveUp {
		a.control(&r.head, rmppHeader{kind: rmppAbort, status: rmppTooManyRetries})
		a.finish(t, nil, fmt.Errorf("%w after segment %d", ErrTimeout, ack.segment))
		return
	}
	a.log(slog.LevelInfo, "RMPP transfer stalled, acknowledging again", &r.head, "segment", ack.segment)
	a.control(&r.head, ack)
}

// segmentedRequest takes a request that was sent with RMPP. One of a single
// segment is served, and a longer one is stopped.
func (a *Agent) segmentedRequest(m *MAD, h rmppHeader) {
	var r rmppReceiver
	reply, whole := r.take(m, h)
	if !whole && reply.kind != rmppAbort {
		reply = rmppHeader{kind: rmppStop, status: rmppNoResources}
	}
	a.control(m, reply)
	if whole {
		m.Data = r.data
		a.dispatch(m, true)
	}
}
