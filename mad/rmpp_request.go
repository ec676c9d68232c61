package mad

import (
	"log/slog"
	"time"
)

const (
	// maxRequest bounds a segmented request. The longest of the specification, a
	// MultiPathRecord, has 8 KiB.
	maxRequest = 64 << 10
	// requestTime is how long all the segments of a request may take, as on Linux.
	requestTime = 40 * time.Second
)

// longRequest is a request whose segments are arriving. The agent's mutex guards it.
type longRequest struct {
	rmppReceiver
	timer *time.Timer
}

// segmentedRequest takes a data segment of a request.
func (a *Agent) segmentedRequest(m *MAD, h rmppHeader) {
	a.mu.Lock()
	reply, request := a.addSegment(m, h)
	a.mu.Unlock()
	if reply.kind != 0 {
		a.control(m, reply)
	}
	if request != nil {
		a.dispatch(request, true)
	}
}

// addSegment returns the packet to send back, if any, and the request once it is whole.
// The mutex is held.
func (a *Agent) addSegment(m *MAD, h rmppHeader) (reply rmppHeader, request *MAD) {
	key := transferOf(m)
	if ack, ok := a.settled.find(m); ok {
		return ack, nil
	}
	r := a.incoming[key]
	switch {
	case r != nil:
	case h.segment != 1:
		return rmppHeader{}, nil // the first will be sent again
	case len(a.incoming) == maxTransfers:
		return rmppHeader{kind: rmppStop, status: rmppNoResources}, nil
	default:
		r = &longRequest{rmppReceiver: rmppReceiver{head: *m, limit: maxRequest}}
		r.timer = time.AfterFunc(requestTime, func() { a.requestExpired(r) })
		a.incoming[key] = r
	}
	reply, whole := r.take(m, h)
	if whole || reply.kind == rmppStop || reply.kind == rmppAbort {
		a.dropRequest(key)
	}
	if !whole {
		return reply, nil
	}
	a.settled.add(m, reply)
	request = new(r.head)
	request.Data, request.segmented = r.data, true
	return reply, request
}

// dropRequest forgets a request, if it is arriving. The mutex is held.
func (a *Agent) dropRequest(key transferKey) {
	if r := a.incoming[key]; r != nil {
		r.timer.Stop()
		delete(a.incoming, key)
	}
}

func (a *Agent) requestExpired(r *longRequest) {
	key := transferOf(&r.head)
	a.mu.Lock()
	current := a.incoming[key] == r
	if current {
		a.dropRequest(key)
	}
	a.mu.Unlock()
	if current {
		a.control(&r.head, rmppHeader{kind: rmppAbort, status: rmppTooLong})
		a.log(slog.LevelWarn, "request dropped", &r.head, "error", rmppError("this side", rmppTooLong))
	}
}
