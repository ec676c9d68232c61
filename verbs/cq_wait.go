package verbs

import (
	"context"
	"errors"
	"fmt"
)

// Wait is Poll that blocks until there is at least one completion. It polls for
// up to 150 µs if that has paid lately, letting other goroutines run, and then
// sleeps. When the context ends first it returns ctx.Err(); the requests are
// still outstanding then.
//
// Many goroutines may wait on one CQ, and each completion goes to one of them.
func (cq *CQ) Wait(ctx context.Context, wcs []WC) (n int, err error) {
	if len(wcs) == 0 {
		return 0, failed("Wait", fmt.Errorf("%w: wcs has no room for a completion", ErrInvalid))
	}
	polled := func() bool {
		n, err = cq.Poll(wcs)
		return n > 0 || err != nil
	}
	if cq.waiter.Spin(ctx, polled) {
		return n, err
	}
	waitErr := cq.obj.block(ctx, func(ctx context.Context) error {
		for {
			// A completion that came before the arming may raise no notification.
			if err := cq.arm(false); err != nil || polled() {
				return err
			}
			if err := cq.drv.Wait(ctx); err != nil || polled() {
				return err
			}
		}
	})
	if waitErr == nil {
		return n, err
	}
	if waitErr = cq.explain(ctx, "Wait", waitErr); errors.Is(waitErr, ErrOverrun) {
		return cq.Poll(wcs)
	}
	return 0, waitErr
}

// Arm asks for one notification when the next completion is added; with
// solicitedOnly, the next that its sender marked Solicited, or that failed. Arm
// and WaitNotification are the parts of Wait, for callers who need that choice.
//
// The userspace device notifies at once if the CQ holds such a completion that
// came after the last notification. Not every device does, so poll after arming.
func (cq *CQ) Arm(solicitedOnly bool) error { return failed("Arm", cq.arm(solicitedOnly)) }

func (cq *CQ) arm(solicitedOnly bool) error {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	switch {
	case cq.refuse != nil:
		return cq.refuse
	case cq.overrun:
		return ErrOverrun
	}
	return cq.drv.Arm(solicitedOnly)
}

// WaitNotification waits for the notification that Arm asked for.
func (cq *CQ) WaitNotification(ctx context.Context) error {
	return cq.explain(ctx, "WaitNotification", cq.obj.block(ctx, func(ctx context.Context) error {
		if cq.isOverrun() {
			return ErrOverrun
		}
		return cq.drv.Wait(ctx)
	}))
}

// explain tells the reasons apart for which a wait was cut short.
func (cq *CQ) explain(ctx context.Context, call string, err error) error {
	switch {
	case err == nil || errors.Is(err, ctx.Err()):
		return err
	case cq.isOverrun():
		err = ErrOverrun
	}
	return failed(call, err)
}

func (cq *CQ) isOverrun() bool {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	return cq.overrun && cq.refuse == nil
}

// noteOverrun is for devices that tell of an overrun only by an event.
func (cq *CQ) noteOverrun() {
	cq.mu.Lock()
	cq.overrun = true
	cq.mu.Unlock()
	c := cq.obj.hca
	c.mu.Lock()
	defer c.mu.Unlock()
	cq.obj.interrupt()
}
