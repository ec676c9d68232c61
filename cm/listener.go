package cm

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

// Listener takes requests for connections, or lookups.
type Listener struct {
	settings settings
	sources  []*source
	arrivals chan arrival
	turn     chan struct{} // admits one Next at a time, and guards source.asked
	closed   context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
	close    func() error
}

// source is the listener on one device. It takes a request from the driver only
// when asked to, so that the driver's backlog is the only queue.
type source struct {
	device *shared
	id     driver.ID
	wanted chan struct{}
	asked  bool
}

type arrival struct {
	from    *source
	request *Request
	err     error
}

// Listen listens on address, which is "host:port". Port 0 is any free port. An
// empty host means every address of every hardware device, and loopback. The
// userspace device faces the network only on an address that is spelled out.
func Listen(ctx context.Context, address string, options ...Option) (*Listener, error) {
	s, err := defaults().with(options)
	if err != nil {
		return nil, failed("Listen on", address, err)
	}
	locals, err := lookUp(ctx, address, netip.IPv6Unspecified())
	if err != nil {
		return nil, failed("Listen on", address, err)
	}
	const attempts = 8 // at a port that is free on both kinds of device
	sources, err := s.listen(ctx, locals[0])
	for i := 0; i < attempts && locals[0].Port() == 0 && errors.Is(err, ErrAddrInUse); i++ {
		sources, err = s.listen(ctx, locals[0])
	}
	if err != nil {
		return nil, failed("Listen on", address, err)
	}
	l := &Listener{settings: s, sources: sources, arrivals: make(chan arrival), turn: make(chan struct{}, 1)}
	l.closed, l.cancel = context.WithCancel(context.Background())
	l.close = sync.OnceValue(func() error {
		l.cancel()
		l.running.Wait()
		return closeSources(sources)
	})
	for _, src := range sources {
		l.running.Go(func() { l.serve(src) })
	}
	return l, nil
}

func (s settings) listen(ctx context.Context, local netip.AddrPort) ([]*source, error) {
	candidates, err := s.candidates(ctx, local.Addr(), netip.Addr{})
	if err != nil {
		return nil, err
	}
	var sources []*source
	for {
		d, id, err := s.choose(ctx, candidates, func(table *driver.Table) (driver.ID, error) {
			return table.Listen(driver.ListenConfig{Local: local, Protocol: s.protocol, Layout: s.layout, Backlog: s.backlog})
		})
		if err != nil {
			return nil, errors.Join(err, closeSources(sources))
		}
		sources = append(sources, &source{device: d, id: id, wanted: make(chan struct{}, 1)})
		// One wildcard listener of the kernel hears all hardware, but not loopback.
		candidates = slices.DeleteFunc(candidates, func(info registry.Info) bool { return info.Hardware })
		onHardware := !slices.ContainsFunc(candidates, func(info registry.Info) bool { return s.nameOf(info) == d.name })
		if !local.Addr().IsUnspecified() || !onHardware || len(candidates) == 0 {
			return sources, nil
		}
		local = netip.AddrPortFrom(local.Addr(), id.Local.Port())
	}
}

func closeSources(sources []*source) error {
	var errs []error
	for _, src := range sources {
		errs = append(errs, src.device.ref.Table.Close(src.id.Handle), src.device.release())
	}
	return errors.Join(errs...)
}

func (l *Listener) serve(src *source) {
	for {
		select {
		case <-src.wanted:
		case <-l.closed.Done():
			return
		}
		request, err := l.take(src)
		select {
		case l.arrivals <- arrival{src, request, err}:
		case <-l.closed.Done():
			if request != nil {
				_ = request.Close() // nobody is left to tell
			}
			return
		}
	}
}

func (l *Listener) take(src *source) (*Request, error) {
	table := src.device.ref.Table
	for {
		event, err := table.NextEvent(l.closed, src.id.Handle)
		if err != nil {
			return nil, err
		}
		if event.Type != driver.EventRequest {
			continue
		}
		if device := l.holdDeviceOf(src, event.Request); device != nil {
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
func (l *Listener) holdDeviceOf(src *source, id driver.ID) *shared {
	if !id.OtherDevice {
		return src.device.hold()
	}
	if l.settings.device != nil {
		return nil
	}
	d, _ := l.settings.deviceFor(l.closed, id.Local.Addr()) // the peer is told, by a rejection
	return d
}

// Next waits for a request, which the caller must accept, answer, reject or
// close. When ctx ends first, no request is lost.
func (l *Listener) Next(ctx context.Context) (*Request, error) {
	request, err := l.next(ctx)
	if err != nil && l.closed.Err() != nil {
		err = ErrClosed
	}
	return request, failed("Next on", l.Addr().String(), err)
}

func (l *Listener) next(ctx context.Context) (*Request, error) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for _, src := range l.sources {
		if !src.asked {
			src.asked = true
			src.wanted <- struct{}{}
		}
	}
	select {
	case a := <-l.arrivals:
		a.from.asked = false
		return a.request, a.err
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-l.closed.Done():
		return nil, ErrClosed
	}
}

// Addr returns the address, with the port that was chosen.
func (l *Listener) Addr() netip.AddrPort { return l.sources[0].id.Local }

// Context returns the verbs of the device that has the address. Requests to a
// wildcard address may come through others too: see [Request.Context].
func (l *Listener) Context() *verbs.Context { return l.sources[0].device.hca }

// Close stops listening, wakes Next, and rejects the requests that it has not
// returned. Connections stay up. It is idempotent.
func (l *Listener) Close() error {
	return failed("close the listener on", l.Addr().String(), l.close())
}
