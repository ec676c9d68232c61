package device

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/verbena/verbena/drivers/rxe/internal/lane"
	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/verbs/driver"
)

// cq is a completion queue. It gets a lane with its first QP, and a part in another
// lane only if a later QP has to be there for its other CQ, or finds that one full.
type cq struct {
	queue.CQ
	d        *Device
	notified chan struct{}
	parts    atomic.Pointer[[]*lane.CQ] // replaced under the device's lock
	depth    int                        // guarded by that lock
	next     int                        // the part to poll first; polls do not overlap
}

func (d *Device) createCQ(hca driver.Handle, config driver.CQConfig) (driver.CQ, error) {
	return create(d, kindCQ, func() (driver.CQ, error) {
		if config.Vector != 0 {
			return driver.CQ{}, fmt.Errorf("%w: Vector is %d, and the device has only vector 0", driver.ErrInvalid, config.Vector)
		}
		if err := queue.CheckCQDepth(config.Depth, 0); err != nil {
			return driver.CQ{}, err
		}
		c := &cq{d: d, notified: make(chan struct{}, 1), depth: config.Depth}
		c.parts.Store(new([]*lane.CQ))
		c.Raise = hca.(*owner).raiser(config.Cookie)
		c.Timestamps = config.Timestamps
		c.Notify = func() { signal(c.notified) }
		return driver.CQ{Handle: c, Depth: config.Depth, Poll: c.poll, Arm: c.arm, Wait: c.wait}, nil
	})
}

// laneFor returns the first lane of the CQs that has room for a QP, or else the quietest.
func (d *Device) laneFor(cqs ...driver.Handle) (*lane.Lane, error) {
	for _, handle := range cqs {
		c, ok := handle.(*cq)
		if !ok {
			continue
		}
		for _, p := range *c.parts.Load() {
			if d.hasRoom(p.Lane) {
				return p.Lane, nil
			}
		}
	}
	return d.quietestLane()
}

// partIn returns a CQ's part in a lane, which it adds if need be. The handle may be nil.
func (d *Device) partIn(l *lane.Lane, handle driver.Handle) *queue.CQPart {
	c, ok := handle.(*cq)
	if !ok {
		return nil
	}
	parts := *c.parts.Load()
	if i := slices.IndexFunc(parts, func(p *lane.CQ) bool { return p.Lane == l }); i >= 0 {
		return parts[i].Part
	}
	added := l.NewCQ(&c.CQ, c.depth)
	if len(parts) > 0 {
		parts[0].Lane.Do(parts[0].Part.Split)
		added.Part.Split()
	}
	c.parts.Store(new(append(parts, added)))
	d.loads[l].users++
	return added.Part
}

func (d *Device) resizeCQ(handle driver.Handle, depth int) (int, error) {
	return get(d, func() (int, error) {
		c, held := handle.(*cq), 0
		for _, p := range *c.parts.Load() {
			p.Lane.Do(func() { held += p.Part.Len() })
		}
		if err := queue.CheckCQDepth(depth, held); err != nil {
			return 0, err
		}
		c.depth = depth
		for _, p := range *c.parts.Load() {
			p.Lane.Do(func() { p.Part.Resize(max(depth, p.Part.Len())) }) // more may have come
		}
		return depth, nil
	})
}

func (d *Device) destroyCQ(handle driver.Handle) error {
	return d.destroy(kindCQ, func() error {
		for _, p := range *handle.(*cq).parts.Load() {
			d.loads[p.Lane].users--
		}
		return nil
	})
}

func (c *cq) poll(wcs []driver.WC) (n int, err error) {
	// This is loaded first, so that the completions before an overrun are all seen.
	overrun := c.Overrun()
	if parts := *c.parts.Load(); len(parts) == 1 {
		n, err = parts[0].Poll(wcs)
	} else {
		n, err = c.pollParts(parts, wcs)
	}
	if n == 0 && err == nil && overrun {
		err = driver.ErrOverrun
	}
	return n, err
}

// pollParts starts with each part in turn, so that none starves.
func (c *cq) pollParts(parts []*lane.CQ, wcs []driver.WC) (n int, err error) {
	c.next++
	for i := 0; i < len(parts) && n < len(wcs) && err == nil; i++ {
		var found int
		found, err = parts[(c.next+i)%len(parts)].Poll(wcs[n:])
		n += found
	}
	if n > 0 {
		return n, nil
	}
	return 0, cmp.Or(err, c.d.Err())
}

func (c *cq) arm(solicitedOnly bool) error {
	c.Arm(solicitedOnly)
	for _, p := range *c.parts.Load() {
		p.NotifyOfHeld()
	}
	return c.d.Err()
}

func (c *cq) wait(ctx context.Context) (err error) {
	parts := *c.parts.Load()
	for _, p := range parts {
		p.Lane.Park()
	}
	select {
	case <-c.notified:
	case <-c.d.gone:
	case <-ctx.Done():
		select {
		case <-c.notified:
		default:
			err = ctx.Err()
		}
	}
	for _, p := range parts {
		p.Lane.Unpark()
	}
	// The notification may be from a part that has been added since. As in Unpark, its
	// round must end first.
	for _, p := range (*c.parts.Load())[len(parts):] {
		p.Lane.Barrier()
	}
	return cmp.Or(c.d.Err(), err)
}
