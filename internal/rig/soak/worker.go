package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

// worker runs connections between two devices of its own.
type worker struct {
	*soak
	id          uint64
	path        string
	lasting     bool // it keeps its devices
	connections uint64
	devices     []*device
}

type device struct {
	*verbs.Context
	faults *iface.Ref[faults.Table]
}

func (s *soak) newWorker(id uint64, path string, lasting bool) *worker {
	return &worker{soak: s, id: id, path: path, lasting: lasting}
}

func (w *worker) run(ctx context.Context) error {
	for ctx.Err() == nil {
		w.connections++
		c := w.plan(rand.New(rand.NewPCG(w.seed, w.id<<48|w.connections)))
		err := w.watched(fmt.Sprintf("worker %d (%s), connection %d, %s", w.id, w.path, w.connections, c.ending.name), func() error {
			if err := w.openDevices(); err != nil {
				return err
			}
			err := c.run()
			if c.ending.endsDevice {
				err = errors.Join(err, w.closeDevices())
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if w.lasting {
		return nil
	}
	return w.watched("closing the devices", w.closeDevices) // so that every sample sees the same ones
}

func (w *worker) openDevices() error {
	for len(w.devices) < 2 {
		dev, err := registry.Open(context.Background(), "rxe:"+w.path)
		if err != nil {
			return err
		}
		d := new(device)
		if d.faults, err = iface.Query(dev, faults.Def, iface.V(1, 0)); err == nil {
			d.Context, err = verbs.Open(iface.Filter(dev, w.wrappers...))
		}
		if err := errors.Join(err, dev.Close()); err != nil {
			return err
		}
		w.devices = append(w.devices, d)
	}
	return nil
}

func (w *worker) closeDevices() (err error) {
	for _, d := range w.devices {
		err = errors.Join(err, d.Close())
		d.faults.Release()
	}
	w.devices = nil
	return err
}
