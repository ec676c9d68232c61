package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/verbena/verbena/internal/spin"
	"github.com/verbena/verbena/verbs/driver"
)

// CQConfig describes a completion queue.
type CQConfig struct {
	_ [0]func() // no ==, so that any field can be added
	// Depth is how many completions the CQ holds; one more is an overrun. The
	// default is 256.
	Depth int
	// Vector is the interrupt vector, below DeviceAttr.CompletionVectors.
	Vector int
	// Timestamps gives each completion its Time. It needs FeatureTimestamps.
	Timestamps bool
}

const (
	defaultCQDepth = 256
	pollBatch      = 64
)

// CQ is a completion queue.
type CQ struct {
	obj    object
	waiter spin.Waiter

	mu      sync.Mutex
	drv     driver.CQ
	refuse  error // ErrClosed, once it is
	overrun bool
	scratch []WC // what passes through the driver's function would escape
	backlog []WC // taken from the device by Drain, and not yet polled
}

// CreateCQ returns a new completion queue.
func (c *Context) CreateCQ(config CQConfig) (*CQ, error) {
	config.Depth = cmp.Or(config.Depth, min(defaultCQDepth, c.attr.MaxCQDepth))
	err := checkLimits(limit{"Depth", config.Depth, c.attr.MaxCQDepth}, limit{"Vector", config.Vector, max(c.attr.CompletionVectors-1, 0)})
	if err != nil {
		return nil, failed("CreateCQ", err)
	}
	if config.Timestamps && c.attr.Features&FeatureTimestamps == 0 {
		return nil, failed("CreateCQ", fmt.Errorf("the device has no Timestamps: %w", errors.ErrUnsupported))
	}
	cq := &CQ{obj: object{turn: make(chan struct{}, 1)}, scratch: make([]WC, min(config.Depth, pollBatch))}
	err = c.create(cq, "CQ", nil, func() (driver.Handle, error) {
		cq.drv, err = c.table.CreateCQ(c.obj.handle, driver.CQConfig{Depth: config.Depth, Vector: config.Vector, Cookie: cq.obj.id, Timestamps: config.Timestamps})
		return cq.drv.Handle, err
	}, cq.destroy)
	if err != nil {
		return nil, failed("CreateCQ", err)
	}
	return cq, nil
}

func (cq *CQ) base() *object {
	if cq == nil {
		return nil
	}
	return &cq.obj
}

func (cq *CQ) String() string { return cq.obj.String() }

// Close destroys the CQ, and wakes its waiters with ErrClosed.
func (cq *CQ) Close() error { return cq.obj.close() }

func (cq *CQ) destroy() error {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	err := gone(cq.obj.hca.table.DestroyCQ(cq.obj.handle))
	if err == nil {
		cq.refuse = ErrClosed
	}
	return err
}

// Depth returns how many completions the CQ holds, which may be more than was
// asked for.
func (cq *CQ) Depth() int {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	return cq.drv.Depth
}

// Resize changes the depth, and keeps the completions.
func (cq *CQ) Resize(depth int) error {
	c := cq.obj.hca
	return failed("Resize", c.use(func() error {
		if c.attr.Features&FeatureResizeCQ == 0 {
			return fmt.Errorf("the device cannot resize a CQ: %w", errors.ErrUnsupported)
		}
		if depth == 0 {
			return fmt.Errorf("%w: the depth is 0", ErrInvalid)
		}
		if err := checkLimits(limit{"the depth", depth, c.attr.MaxCQDepth}); err != nil {
			return err
		}
		cq.mu.Lock()
		defer cq.mu.Unlock()
		granted, err := c.table.ResizeCQ(cq.obj.handle, depth)
		if err == nil {
			cq.drv.Depth = granted
		}
		return err
	}, cq))
}

// Poll moves the oldest completions into wcs and returns how many. It never
// blocks. A request that failed shows in its completion's Err method; the error
// here is about the CQ or the device, and comes with a count of 0.
func (cq *CQ) Poll(wcs []WC) (int, error) {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	if cq.refuse != nil {
		return 0, failed("Poll", cq.refuse)
	}
	n := 0
	if len(cq.backlog) > 0 {
		n = copy(wcs, cq.backlog)
		cq.backlog = cq.backlog[n:]
	}
	for n < len(wcs) {
		got, more, err := cq.take(len(wcs) - n)
		n += copy(wcs[n:], got)
		if err != nil && n == 0 {
			return 0, failed("Poll", err)
		}
		if !more {
			break
		}
	}
	return n, nil
}

// take polls the driver once, into scratch.
func (cq *CQ) take(most int) (got []WC, more bool, err error) {
	got = cq.scratch[:min(most, len(cq.scratch))]
	n, err := cq.drv.Poll(got)
	if n == 0 && err == nil && cq.overrun {
		err = ErrOverrun
	}
	got, more = got[:n], n == len(got) && err == nil
	for i := range got {
		if got[i].Status != StatusSuccess {
			return slices.DeleteFunc(got, cq.obj.hca.noteFailure), more, err
		}
	}
	return got, more, err
}

// collect moves all completions from the device to the backlog, and reports
// whether any was of that QP.
func (cq *CQ) collect(qpn uint32) (found bool, err error) {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	for {
		got, more, err := cq.take(pollBatch)
		cq.backlog = append(cq.backlog, got...)
		found = found || slices.ContainsFunc(got, func(wc WC) bool { return wc.QPN == qpn })
		if !more {
			return found, err
		}
	}
}

// cqSet is the CQs that a queue completes into, in locking order.
type cqSet []*CQ

func cqsAmong(objects []Object) cqSet {
	var set cqSet
	for _, o := range objects {
		if cq, ok := o.(*CQ); ok && cq != nil && !slices.Contains(set, cq) {
			set = append(set, cq)
		}
	}
	slices.SortFunc(set, func(a, b *CQ) int { return cmp.Compare(a.obj.id, b.obj.id) })
	return set
}

// unpolled runs call while nobody polls the CQs.
func (s cqSet) unpolled(call func() error) error {
	for _, cq := range s {
		cq.mu.Lock()
		defer cq.mu.Unlock()
	}
	return call()
}
