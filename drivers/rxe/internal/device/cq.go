package device

import (
	"context"
	"fmt"

	"github.com/verbena/verbena/drivers/rxe/internal/roce"
	"github.com/verbena/verbena/verbs/driver"
)

type cq struct {
	*roce.CQ
	d        *Device
	notified chan struct{}
}

func (d *Device) createCQ(hca driver.Handle, config driver.CQConfig) (driver.CQ, error) {
	return create(d, kindCQ, func() (driver.CQ, error) {
		if config.Vector != 0 {
			return driver.CQ{}, fmt.Errorf("%w: Vector is %d, and the device has only vector 0", driver.ErrInvalid, config.Vector)
		}
		queue, err := roce.NewCQ(config.Depth)
		if err != nil {
			return driver.CQ{}, err
		}
		c := &cq{queue, d, make(chan struct{}, 1)}
		queue.Raise = hca.(*owner).raiser(config.Cookie)
		queue.Notify = func() {
			d.pace.notified = d.pace.parked > 0
			signal(c.notified)
		}
		return driver.CQ{Handle: c, Depth: config.Depth, Poll: c.poll, Arm: c.arm, Wait: c.wait}, nil
	})
}

// queueOf returns the transport's CQ of a handle, which may be nil.
func queueOf(handle driver.Handle) *roce.CQ {
	if c, ok := handle.(*cq); ok {
		return c.CQ
	}
	return nil
}

func (d *Device) resizeCQ(handle driver.Handle, depth int) (int, error) {
	return depth, d.do(func() error { return queueOf(handle).Resize(depth) })
}

func (d *Device) destroyCQ(driver.Handle) error {
	return d.destroy(kindCQ, func() error { return nil })
}

// poll drives the device if the CQ is empty, and then its neighbours.
func (c *cq) poll(wcs []driver.WC) (int, error) {
	n, err := c.pollOnce(wcs)
	if n == 0 && err == nil && c.d.serveNeighbours() {
		return c.pollOnce(wcs)
	}
	return n, err
}

func (c *cq) pollOnce(wcs []driver.WC) (int, error) {
	d := c.d
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return 0, d.err
	}
	if c.Len() == 0 {
		d.poll()
	}
	return c.Poll(wcs)
}

func (c *cq) arm(solicitedOnly bool) error {
	c.d.mu.Lock()
	defer c.d.mu.Unlock()
	c.Arm(solicitedOnly)
	return c.d.err
}

func (c *cq) wait(ctx context.Context) error {
	d := c.d
	select {
	case <-c.notified:
		return d.Err()
	default:
	}
	d.mu.Lock()
	d.pace.parked++
	d.handOver()
	d.mu.Unlock()
	d.handOverNeighbours()

	var err error
	select {
	case <-c.notified:
	case <-d.gone:
	case <-ctx.Done():
		err = ctx.Err()
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pace.parked--; d.err != nil {
		return d.err
	}
	return err
}
