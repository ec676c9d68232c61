package device

import (
	"context"
	"sync"

	"github.com/verbena/verbena/verbs/driver"
)

// maxUnreadEvents is more than all objects can raise without the application's
// help, so only a context whose events nobody reads reaches it.
const maxUnreadEvents = 1 << 20

// owner is a verbs context: the queue of its objects' events, and of the port's.
type owner struct {
	raised chan struct{}

	mu     sync.Mutex // guards events; it is taken after a lane's lock, or the port's
	events []driver.Event
}

func (d *Device) openContext() (driver.Handle, error) {
	return get(d, func() (driver.Handle, error) {
		o := &owner{raised: make(chan struct{}, 1)}
		d.port.addContext(o)
		return o, nil
	})
}

func (d *Device) closeContext(hca driver.Handle) error {
	d.port.removeContext(hca.(*owner))
	return nil
}

// raiser returns the function with which a lane raises an object's events.
func (o *owner) raiser(cookie uint64) func(driver.EventType) {
	return func(event driver.EventType) { o.raise(driver.Event{Type: event, Cookie: cookie}) }
}

func (o *owner) raise(event driver.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.events) < maxUnreadEvents {
		o.events = append(o.events, event)
	}
	signal(o.raised)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (d *Device) nextEvent(ctx context.Context, hca driver.Handle) (driver.Event, error) {
	o := hca.(*owner)
	for {
		if err := d.Err(); err != nil {
			return driver.Event{}, err
		}
		o.mu.Lock()
		events := o.events
		if len(events) > 0 {
			o.events = events[1:]
		}
		o.mu.Unlock()
		if len(events) > 0 {
			return events[0], nil
		}
		select {
		case <-o.raised:
		case <-d.gone:
		case <-ctx.Done():
			return driver.Event{}, ctx.Err()
		}
	}
}
