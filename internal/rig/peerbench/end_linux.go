package main

import (
	"context"
	"errors"
	"fmt"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

const (
	pingSize   = 8
	regionSize = 64 * kib

	sendDepth   = 128
	signalEvery = 32 // pings
	// Several receives stay posted, so that replacing one can wait until the
	// answer has left.
	receives = 4
)

// openDevice opens a new device. A worker closes nothing: it is killed after
// its one probe.
func openDevice(name string) (*verbs.Context, error) {
	device, err := registry.Open(context.Background(), name)
	if err != nil {
		return nil, err
	}
	defer device.Close()
	return verbs.Open(device)
}

// An end is a QP with a PD, a CQ and a region of its own, for one goroutine.
type end struct {
	qp *verbs.QP
	cq *verbs.CQ
	mr *verbs.MR

	ping    [1]verbs.SendWR
	receive [1]verbs.RecvWR
	wcs     [16]verbs.WC

	posted, completed uint64 // pings; a request's ID is its number, from 1
	arrived           int    // pings that await has not yet taken
	owed              int    // receives to replace

	_ [128]byte // keeps two goroutines' ends off each other's cache lines
}

func newEnd(hca *verbs.Context) (*end, error) {
	pd, err := hca.AllocPD()
	if err != nil {
		return nil, err
	}
	e := &end{owed: receives}
	e.mr, err = pd.Alloc(regionSize, verbs.LocalWrite|verbs.RemoteWrite)
	if err != nil {
		return nil, err
	}
	e.cq, err = hca.CreateCQ(verbs.CQConfig{Depth: sendDepth + receives})
	if err != nil {
		return nil, err
	}
	e.qp, err = pd.CreateQP(verbs.QPConfig{SendCQ: e.cq, SendDepth: sendDepth, RecvDepth: receives, SendSGE: 1, RecvSGE: 1})
	if err != nil {
		return nil, err
	}
	e.ping[0] = verbs.SendWR{Op: verbs.OpSend, Inline: make([]byte, pingSize)}
	e.receive[0] = verbs.RecvWR{SGL: []verbs.SGE{e.mr.Slice(0, pingSize)}}
	return e, e.replaceReceives()
}

// newPair returns two connected ends, one on each device.
func newPair(here, there *verbs.Context) (*end, *end, error) {
	a, errA := newEnd(here)
	b, errB := newEnd(there)
	if err := errors.Join(errA, errB); err != nil {
		return nil, nil, err
	}
	return a, b, errors.Join(a.qp.Connect(b.qp.Endpoint()), b.qp.Connect(a.qp.Endpoint()))
}

func (e *end) replaceReceives() error {
	for ; e.owed > 0; e.owed-- {
		if _, err := e.qp.PostRecv(e.receive[:]...); err != nil {
			return err
		}
	}
	return nil
}

// send posts a ping.
func (e *end) send() error {
	for e.posted-e.completed >= sendDepth {
		if err := e.note(e.cq.Poll(e.wcs[:])); err != nil {
			return err
		}
	}
	e.posted++
	wr := &e.ping[0]
	wr.ID, wr.Flags = e.posted, verbs.Unsignaled
	if e.posted%signalEvery == 0 {
		wr.Flags = 0
	}
	if _, err := e.qp.PostSend(e.ping[:]...); err != nil {
		return err
	}
	return e.replaceReceives()
}

// await polls until a ping has arrived. The probe's time limit bounds it.
func (e *end) await() error {
	for e.arrived == 0 {
		if err := e.note(e.cq.Poll(e.wcs[:])); err != nil {
			return err
		}
	}
	e.arrived--
	return nil
}

// sleep is await for an end that has no processor to itself.
func (e *end) sleep() error {
	for e.arrived == 0 {
		if err := e.note(e.cq.Wait(context.Background(), e.wcs[:])); err != nil {
			return err
		}
	}
	e.arrived--
	return nil
}

// note counts the first n completions.
func (e *end) note(n int, err error) error {
	for i := range n {
		switch wc := &e.wcs[i]; {
		case wc.Status != verbs.StatusSuccess:
			return errors.Join(e.qp.Err(), wc.Err())
		case wc.Op != verbs.WCRecv:
			e.completed = wc.ID
		case wc.Len != pingSize:
			return fmt.Errorf("a ping of %d bytes arrived as %d", pingSize, wc.Len)
		default:
			e.arrived++
			e.owed++
		}
	}
	return err
}
