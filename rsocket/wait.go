package rsocket

import (
	"context"
	"net"
	"os"

	"github.com/verbena/verbena/internal/spin"
)

// A call that must wait handles the completions itself. It polls for a while, and
// then sleeps on the CQ. If another call sleeps there already, it sleeps on
// Conn.changed instead, and takes that call's place when it leaves. While no call
// waits, the device's [sweeper] polls now and then.

// direction is the state of the calls that read, or of those that write.
type direction struct {
	deadline deadline
	waiter   spin.Waiter
}

// refusal returns why a call in that direction must end, whatever the stream's
// state. The caller holds c.mu, as for all that follows.
func (c *Conn) refusal(d *direction) error {
	switch {
	case c.closed:
		return net.ErrClosed
	case d.deadline.passed:
		return os.ErrDeadlineExceeded
	}
	return nil
}

// await returns once ready is true, or with why it will not be.
func (c *Conn) await(d *direction, ready func() bool) error {
	c.wait(&d.waiter, func() bool { return ready() || c.refusal(d) != nil })
	if err := c.refusal(d); err != nil || ready() {
		return err
	}
	return c.broken
}

// wait returns once done is true or the connection is broken. It lets go of c.mu
// meanwhile. Whoever makes done true other than by a completion calls wake.
func (c *Conn) wait(waiter *spin.Waiter, done func() bool) {
	settled := func() bool { return c.broken != nil || done() }
	if settled() {
		return
	}
	c.waiting++
	c.mu.Unlock()
	waiter.Spin(context.Background(), func() bool {
		if !c.mu.TryLock() {
			return false
		}
		defer c.mu.Unlock()
		c.poll()
		return settled()
	})
	c.mu.Lock()
	for !settled() {
		if c.sleeping {
			c.changed.Wait()
			continue
		}
		// Arming comes first, so that a completion after the poll is notified, even
		// if another call takes it.
		c.check(c.stream.cq.Arm(false))
		c.poll()
		if !settled() {
			c.sleep()
		}
	}
	c.waiting--
	if c.waiting > 0 && !c.sleeping {
		c.changed.Broadcast() // one of the others must sleep on the CQ now
	}
	c.setSwept(c.broken == nil)
}

// sleep waits for the CQ's notification, or for wake.
func (c *Conn) sleep() {
	if c.awake == nil || c.awake.Err() != nil {
		c.awake, c.interrupt = context.WithCancel(context.Background())
	}
	ctx := c.awake
	c.sleeping = true
	c.mu.Unlock()
	err := c.stream.cq.WaitNotification(ctx)
	c.mu.Lock()
	c.sleeping = false
	if ctx.Err() == nil {
		c.check(err)
	}
	c.poll()
}

// wake makes all waiting calls look at the state again.
func (c *Conn) wake() {
	c.changed.Broadcast()
	if c.sleeping {
		c.interrupt()
	}
}

func (c *Conn) poll() {
	if c.broken != nil {
		return
	}
	progress, err := c.stream.poll()
	c.check(err)
	if progress {
		c.changed.Broadcast()
	}
}
