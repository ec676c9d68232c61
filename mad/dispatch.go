package mad

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
)

// Handler is called with a datagram, which it may keep. It may call any method
// of the agent and the port, Close included.
type Handler func(m *MAD)

// Handle sets the handler of an attribute, or removes it if h is nil. It gets
// the answers to [Agent.Send], and the requests that the agent serves. A Get or
// a Set of an attribute that has no handler is refused with
// StatusUnsupportedAttribute.
func (a *Agent) Handle(attr AttrID, h Handler) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if h == nil {
		delete(a.handlers, attr)
	} else {
		a.handlers[attr] = h
	}
}

func (a *Agent) handler(attr AttrID) Handler {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.handlers[attr]
}

// Send sends a datagram, waiting only for room in the window. The answer goes
// to the handler of the attribute. If none comes, the handler gets a copy of
// the request with Err set. A response, and a datagram of MethodSend, have no
// answer: they go out at once, with the TID that they have. MethodSend gets a
// new one in place of zero.
func (a *Agent) Send(ctx context.Context, m *MAD) error {
	if m != nil && !m.Method.isAnswered() {
		out, err := a.complete(m)
		if out.Method == MethodSend && out.TID == 0 {
			// The kernel refuses a request under the ID of one that it is still sending.
			a.mu.Lock()
			out.TID = uint64(a.newTID())
			a.mu.Unlock()
		}
		if err == nil {
			err = a.post(&out)
		}
		return a.wrap(m, err)
	}
	t, err := a.newTransaction(m)
	if err != nil {
		return err
	}
	t.done = func(answer *MAD, err error) {
		if err != nil {
			answer = t.request()
			answer.Err = err
		}
		a.dispatch(answer, false)
	}
	if err := a.acquire(ctx); err != nil {
		return a.wrap(m, err)
	}
	a.start(nil, t)
	return nil
}

// dispatch queues a datagram for its handler.
func (a *Agent) dispatch(m *MAD, foreign bool) {
	if !a.port.dispatcher.enqueue(delivery{a, m, foreign}) {
		a.log(slog.LevelWarn, fmt.Sprintf("request dropped: %d wait for a handler", maxWaitingRequests), m)
	}
}

func (a *Agent) handle(m *MAD, foreign bool) {
	h := a.handler(m.Attr)
	switch {
	case a.closed.Load():
	case h != nil:
		h(m)
	case foreign && (m.Method == MethodGet || m.Method == MethodSet):
		if err := a.Reply(m, StatusUnsupportedAttribute, nil); err != nil {
			a.log(slog.LevelWarn, "refusal not sent", m, "error", err)
		}
	default:
		a.log(slog.LevelInfo, "datagram dropped: its attribute has no handler", m)
	}
}

// dispatcher runs handlers, on goroutines that live only while there is work.
type dispatcher struct {
	limit int

	mu      sync.Mutex
	queue   []delivery
	running int
	foreign int // how many of the queue are
}

type delivery struct {
	agent *Agent
	mad   *MAD
	// foreign marks another port's request. Only those can flood the queue:
	// there are no more answers than the program itself asked for.
	foreign bool
}

func (d *dispatcher) enqueue(job delivery) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if job.foreign {
		if d.foreign == maxWaitingRequests {
			return false
		}
		d.foreign++
	}
	d.queue = append(d.queue, job)
	if d.running < d.limit {
		d.running++
		go d.run()
	}
	return true
}

func (d *dispatcher) run() {
	for job, ok := d.next(); ok; job, ok = d.next() {
		job.agent.handle(job.mad, job.foreign)
	}
}

func (d *dispatcher) next() (delivery, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.queue) == 0 {
		d.running--
		return delivery{}, false
	}
	job := d.queue[0]
	d.queue[0], d.queue = delivery{}, d.queue[1:]
	if job.foreign {
		d.foreign--
	}
	return job, true
}
