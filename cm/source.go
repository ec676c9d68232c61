package cm

import (
	"context"
	"errors"
	"net/netip"

	"github.com/verbena/verbena/cm/driver"
)

// source is a listener on one device. It takes a request from the driver only
// when asked to, so that the driver's backlog is the only queue.
type source struct {
	device *shared
	id     driver.ID
	// removed, if set, is called when the device has gone, in place of telling Next.
	removed func()
	// wildcard is set if the source is, or stands in for, a listener on all addresses.
	wildcard bool

	wanted chan struct{}
	asked  bool // guarded by Listener.mu
	cancel context.CancelFunc
	ended  chan struct{}
}

type arrival struct {
	from    *source
	request *Request
	err     error
}

// addSource listens on the first of the candidates that has the address.
func (l *Listener) addSource(ctx context.Context, candidates []candidate, local netip.AddrPort, removed func()) (*source, error) {
	s := l.settings
	d, id, err := s.choose(ctx, candidates, func(table *driver.Table) (driver.ID, error) {
		return table.Listen(driver.ListenConfig{Local: local, Protocol: s.protocol, Layout: s.layout, Backlog: s.backlog})
	})
	if err != nil {
		return nil, err
	}
	serving, cancel := context.WithCancel(l.closed)
	src := &source{device: d, id: id, removed: removed, wanted: make(chan struct{}, 1), cancel: cancel, ended: make(chan struct{})}
	src.wildcard = removed != nil || local.Addr().IsUnspecified()
	go l.serve(serving, src)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.sources[src] = struct{}{}
	if l.waiting {
		src.ask()
	}
	return src, nil
}

// removeSource stops listening on one device. Its connections stay up.
func (l *Listener) removeSource(src *source) error {
	l.mu.Lock()
	delete(l.sources, src)
	l.mu.Unlock()
	src.cancel()
	<-src.ended
	return errors.Join(src.device.ref.Table.Close(src.id.Handle), src.device.release())
}

// ask has the source take one request. The caller holds Listener.mu.
func (src *source) ask() {
	if !src.asked {
		src.asked = true
		src.wanted <- struct{}{}
	}
}

func (l *Listener) serve(ctx context.Context, src *source) {
	defer close(src.ended)
	for {
		select {
		case <-src.wanted:
		case <-ctx.Done():
			return
		}
		request, err := l.take(ctx, src)
		switch {
		case err != nil && ctx.Err() != nil:
			return
		case src.removed != nil && errors.Is(err, ErrRemoved):
			src.removed()
			return
		}
		select {
		case l.arrivals <- arrival{src, request, err}:
		case <-ctx.Done():
			if request != nil {
				_ = request.Close() // nobody is left to tell
			}
			return
		}
	}
}

func (l *Listener) take(ctx context.Context, src *source) (*Request, error) {
	table := src.device.ref.Table
	for {
		event, err := table.NextEvent(ctx, src.id.Handle)
		if err != nil {
			return nil, err
		}
		if event.Type == driver.EventAddrChange && !src.wildcard {
			l.changed.raise()
		}
		if event.Type != driver.EventRequest {
			continue
		}
		if device := l.holdDeviceOf(ctx, src, event.Request); device != nil {
			return &Request{event: event, end: &end{id: event.Request, manager: src.device.hold(), device: device, settings: l.settings}}, nil
		}
		if err := table.Close(event.Request.Handle); err != nil {
			return nil, err
		}
	}
}

// holdDeviceOf holds the device that a request came through, or returns nil if
// this listener cannot or must not use that one. The listener itself keeps no
// hold on another device, which would delay that one's removal.
func (l *Listener) holdDeviceOf(ctx context.Context, src *source, id driver.ID) *shared {
	if !id.OtherDevice {
		return src.device.hold()
	}
	if l.settings.device != nil {
		return nil
	}
	d, _ := l.settings.deviceFor(ctx, id.Local.Addr()) // the peer is told, by a rejection
	return d
}
