package rsocket

import (
	"net"
	"sync"
	"time"
)

// deadline wakes the waiters of a Cond when it passes. That Cond's lock guards it.
type deadline struct {
	at    time.Time
	timer *time.Timer
}

func (d *deadline) passed() bool { return !d.at.IsZero() && time.Until(d.at) <= 0 }

func (d *deadline) set(at time.Time, waiters *sync.Cond) {
	switch d.at = at; {
	case at.IsZero():
		if d.timer != nil {
			d.timer.Stop()
		}
	case d.timer != nil:
		d.timer.Reset(time.Until(at))
	default:
		d.timer = time.AfterFunc(time.Until(at), func() {
			waiters.L.Lock()
			defer waiters.L.Unlock()
			waiters.Broadcast()
			if !d.at.IsZero() && !d.passed() {
				d.timer.Reset(time.Until(d.at)) // the wall clock was set back
			}
		})
	}
}

// SetDeadline sets both deadlines, as net.Conn describes.
func (c *Conn) SetDeadline(t time.Time) error { return c.setDeadlines(t, &c.readBy, &c.writeBy) }

// SetReadDeadline sets the deadline of Read.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setDeadlines(t, &c.readBy) }

// SetWriteDeadline sets the deadline of Write. A Write that times out says how
// much it sent, and the stream stays usable.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.setDeadlines(t, &c.writeBy) }

func (c *Conn) setDeadlines(t time.Time, deadlines ...*deadline) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return c.failed("set", net.ErrClosed)
	}
	for _, d := range deadlines {
		d.set(t, &c.changed)
	}
	return nil
}
