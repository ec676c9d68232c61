package loopback

import (
	"context"
	"errors"

	"github.com/verbena/verbena/verbs/driver"
)

type completionQueue struct {
	device *device
	hca    *hca
	cookie uint64

	entries              ring[driver.WC]
	overrun              bool
	armed, solicitedOnly bool
	notified             chan struct{}
}

func (d *device) createCQ(h driver.Handle, config driver.CQConfig) (driver.CQ, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	err := errors.Join(checkRange("depth", config.Depth, 1, 4*maxDepth), checkRange("vector", config.Vector, 0, 0), checkRoom("CQs", d.cqs))
	if err != nil {
		return driver.CQ{}, err
	}
	d.cqs++
	cq := &completionQueue{device: d, hca: h.(*hca), cookie: config.Cookie, entries: newRing[driver.WC](config.Depth), notified: make(chan struct{}, 1)}
	return driver.CQ{Handle: cq, Depth: config.Depth, Poll: cq.poll, Arm: cq.arm, Wait: cq.wait}, nil
}

func (d *device) destroyCQ(driver.Handle) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cqs--
	return nil
}

func (cq *completionQueue) add(wc driver.WC, solicited bool) {
	switch {
	case cq.overrun:
	case cq.entries.full():
		cq.overrun = true
		cq.hca.raise(driver.EventCQError, cq.cookie)
	default:
		*cq.entries.push() = wc
	}
	if cq.armed && (!cq.solicitedOnly || solicited || wc.Status != driver.StatusSuccess) {
		cq.armed = false
		select {
		case cq.notified <- struct{}{}:
		default: // it merges with the one that is kept
		}
	}
}

func (cq *completionQueue) poll(wcs []driver.WC) (n int, err error) {
	cq.device.mu.Lock()
	defer cq.device.mu.Unlock()
	for ; n < len(wcs) && cq.entries.used > 0; n++ {
		wcs[n] = *cq.entries.oldest()
		cq.entries.pop()
	}
	if n == 0 && cq.overrun {
		return 0, driver.ErrOverrun
	}
	return n, nil
}

func (cq *completionQueue) arm(solicitedOnly bool) error {
	cq.device.mu.Lock()
	defer cq.device.mu.Unlock()
	cq.solicitedOnly = solicitedOnly && (!cq.armed || cq.solicitedOnly)
	cq.armed = true
	return nil
}

func (cq *completionQueue) wait(ctx context.Context) error {
	select {
	case <-cq.notified:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
