package main

import (
	"context"
	"errors"
	"time"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

// openPD returns a PD of a new userspace device with the default options. A
// worker need not close it, nor bound its waits: the check kills the worker when
// it ends, or at its time limit.
func openPD() (*verbs.PD, error) {
	device, err := registry.Open(context.Background(), "rxe:")
	if err != nil {
		return nil, err
	}
	defer device.Close()
	hca, err := verbs.Open(device)
	if err != nil {
		return nil, err
	}
	return hca.AllocPD()
}

// await returns at least one completion, all successful. For a failure it
// prefers the first cause, which one of the QPs knows, to a flush error.
func await(cq *verbs.CQ, wcs []verbs.WC, qps []*verbs.QP) ([]verbs.WC, error) {
	n, err := cq.Wait(context.Background(), wcs)
	for _, wc := range wcs[:n] {
		if wc.Err() == nil {
			continue
		}
		for _, qp := range qps {
			if qp.Num() == wc.QPN {
				return nil, errors.Join(qp.Err(), wc.Err())
			}
		}
		return nil, wc.Err()
	}
	return wcs[:n], err
}

// connectAll connects each QP to the peer with its index.
func connectAll(qps []*verbs.QP, peers []verbs.Endpoint) error {
	for i, qp := range qps {
		if err := qp.Connect(peers[i]); err != nil {
			return err
		}
	}
	return nil
}

// restTime is how long a device has to give back what it needs only under traffic.
var restTime = 5 * time.Second

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
