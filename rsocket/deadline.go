package rsocket

import (
	"net"
	"time"
)

// deadline ends the calls of one direction. Conn.mu guards it.
type deadline struct {
	at     time.Time
	passed bool // kept by the timer, so that a call need not read the clock
	timer  *time.Timer
}

func (c *Conn) setDeadline(d *deadline, at time.Time) {
	d.at = at
	var left time.Duration
	if !at.IsZero() {
		left = time.Until(at)
	}
	d.passed = !at.IsZero() && left <= 0
	if d.passed {
		c.wake()
	}
	switch {
	case left > 0 && d.timer == nil:
		d.timer = time.AfterFunc(left, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			// The deadline may have moved since, or the wall clock been set back.
			c.setDeadline(d, d.at)
		})
	case left > 0:
		d.timer.Reset(left)
	case d.timer != nil:
		d.timer.Stop()
	}
}

// SetDeadline sets both deadlines, as net.Conn describes.
func (c *Conn) SetDeadline(t time.Time) error {
	return c.setDeadlines(t, &c.reads.deadline, &c.writes.deadline)
}

// SetReadDeadline sets the deadline of Read.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setDeadlines(t, &c.reads.deadline) }

// SetWriteDeadline sets the deadline of Write. A Write that times out says how
// much it sent, and the stream stays usable.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.setDeadlines(t, &c.writes.deadline) }

func (c *Conn) setDeadlines(t time.Time, deadlines ...*deadline) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return c.failed("set", net.ErrClosed)
	}
	for _, d := range deadlines {
		c.setDeadline(d, t)
	}
	return nil
}
