//go:build linux

package rdmacm

import (
	"context"
	"sync"
	"time"

	"github.com/verbena/verbena/cm/driver"
)

// lingerTime is how long a destroyed connection waits for its peer to confirm the end,
// so that a lost message is sent again even if the program then exits.
const lingerTime = 200 * time.Millisecond

// handle is an ID of the table, with a goroutine that takes its events.
type handle struct {
	driver.ID
	// backlog has a value for each request that a listener's program has yet to take.
	backlog chan struct{}

	ctx    context.Context
	cancel context.CancelFunc
	// waiting is held during NextEvent, which must not run beside Close.
	waiting sync.Mutex
	// over is closed when the goroutine has ended, as it does after a final event.
	over chan struct{}
}

// adopt makes an ID of the table that of i. Only a listener has a backlog.
func (s *Service) adopt(i *id, from driver.ID, backlog int) {
	h := &handle{ID: from, over: make(chan struct{})}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	if backlog > 0 {
		h.backlog = make(chan struct{}, backlog)
	}
	i.handle = h
	i.local, i.remote = from.Local, from.Remote
	if !from.Local.Addr().IsUnspecified() {
		i.port, i.pkeyIndex = from.Port, from.PKeyIndex
	}
	go s.forwardEvents(i, h)
}

func (s *Service) forwardEvents(i *id, h *handle) {
	defer close(h.over)
	for {
		if h.backlog != nil {
			select {
			case h.backlog <- struct{}{}:
			case <-h.ctx.Done():
				return
			}
		}
		if !s.forwardEvent(i, h) {
			return
		}
	}
}

// forwardEvent reports whether more events may come.
func (s *Service) forwardEvent(i *id, h *handle) bool {
	e, err := s.nextEvent(h)
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.Type == driver.EventRequest {
		defer s.busy.Done()
		if i.handle == h && !e.Request.OtherDevice {
			s.onRequest(i, e)
			return true
		}
		_ = s.device.Table.Close(e.Request.Handle) // which rejects it; nobody is there to tell
	}
	switch {
	case i.handle != h:
	case err != nil:
		s.onFailure(i, err)
	default:
		s.onEvent(i, e)
	}
	if h.backlog != nil {
		<-h.backlog
	}
	return err == nil && e.Type != driver.EventDisconnected && e.Type != driver.EventRejected && e.Type != driver.EventUnreachable
}

// nextEvent counts a request as busy, for its handle may have to be closed.
func (s *Service) nextEvent(h *handle) (driver.Event, error) {
	h.waiting.Lock()
	defer h.waiting.Unlock()
	if err := h.ctx.Err(); err != nil {
		return driver.Event{}, err
	}
	e, err := s.device.Table.NextEvent(h.ctx, h.Handle)
	if e.Type == driver.EventRequest {
		s.busy.Add(1)
	}
	return e, err
}

func (s *Service) dropHandle(i *id) {
	s.closeHandle(i.handle)
	i.handle = nil
}

// closeHandle may be called with the service's lock or without, and with nil.
func (s *Service) closeHandle(h *handle) {
	if h == nil {
		return
	}
	h.cancel()
	h.waiting.Lock()
	defer h.waiting.Unlock()
	_ = s.device.Table.Close(h.Handle) // the kernel reports no error for that either
}

// linger disconnects a handle whose ID is gone, and closes it in the background.
func (s *Service) linger(h *handle) {
	_ = s.device.Table.Disconnect(h.Handle) // if it fails, the connection has ended
	s.busy.Go(func() {
		select {
		case <-h.over:
		case <-time.After(lingerTime):
		}
		s.closeHandle(h)
	})
}
