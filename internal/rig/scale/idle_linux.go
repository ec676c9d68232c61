package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/verbena/verbena/internal/rig/worker"
	"github.com/verbena/verbena/verbs"
)

const (
	idleLimit = 16 * kib // for each QP
	idleDepth = 16       // of each of its queues
	// The messages that every QP sends, and receives.
	idleShort, idleLong = 64, 64 * kib
	idleWindow          = 64 // QPs that send at once
)

// checkIdleQPs connects count QPs in each of two processes, sends on all of
// them, and measures what they hold after a rest.
func checkIdleQPs(ctx context.Context, count int, r *report) error {
	ends, err := worker.StartMany(ctx, 2, worker.Options{})
	if err != nil {
		return err
	}
	defer ends.Close()
	both := func(method string) error {
		return ends.Each(func(_ int, p *worker.Process) error { return p.Call(method, worker.None{}, nil) })
	}
	// exchange has both ends post their receives before either sends.
	exchange := func() error {
		if err := both("Idler.Expect"); err != nil {
			return err
		}
		return both("Idler.Exchange")
	}
	if err := both("Idler.Open"); err != nil {
		return err
	}
	before, err := memoryOf(ends)
	if err != nil {
		return err
	}
	var endpoints [2][]verbs.Endpoint
	if err := ends.Each(func(i int, p *worker.Process) error { return p.Call("Idler.Create", count, &endpoints[i]) }); err != nil {
		return err
	}
	if err := ends.Each(func(i int, p *worker.Process) error { return p.Call("Idler.Connect", endpoints[1-i], nil) }); err != nil {
		return err
	}
	if err := exchange(); err != nil {
		return err
	}
	if err := sleep(ctx, restTime); err != nil {
		return err
	}
	after, err := memoryOf(ends)
	if err != nil {
		return err
	}
	each := func(bytes int) float64 { return float64(bytes) / float64(2*count) / kib }
	heap, shared := each(after.heap-before.heap), each(after.shared-before.shared)
	r.show("connected QPs in each of two processes", float64(count))
	r.show("KiB of heap for each", heap)
	r.show("KiB of shared memory for each", shared)
	r.under("KiB of both for each", heap+shared, idleLimit/kib)
	r.show("KiB of resident private memory for each", each(after.private-before.private))
	return exchange() // a QP that the rest had broken would be cheap too
}

// memory is the bytes that several processes hold together.
type memory struct{ heap, private, shared int }

func memoryOf(processes worker.Group) (m memory, err error) {
	for _, p := range processes {
		u, err := usageOf(p)
		if err != nil {
			return m, err
		}
		m.heap += u.Heap
		m.private += u.Private
	}
	m.shared, err = sharedMemory(processes...)
	return m, err
}

// Idler is a worker's side of checkIdleQPs.
type Idler struct {
	pd      *verbs.PD
	out, in *verbs.MR // of all messages. From the heap, so they cross the path's own memory.
	cq      *verbs.CQ
	qps     []*verbs.QP
}

// Open makes what does not grow with the QPs.
func (d *Idler) Open(worker.None, *worker.None) (err error) {
	d.pd, err = openPD()
	if err != nil {
		return err
	}
	var errOut, errIn error
	d.out, errOut = d.pd.Register(make([]byte, idleLong), 0)
	d.in, errIn = d.pd.Register(make([]byte, idleLong), verbs.LocalWrite)
	return errors.Join(errOut, errIn)
}

// Create makes the QPs, and one CQ with room for all that they will complete.
func (d *Idler) Create(count int, endpoints *[]verbs.Endpoint) (err error) {
	d.cq, err = d.pd.Context().CreateCQ(verbs.CQConfig{Depth: 2*count + 2*idleWindow})
	if err != nil {
		return err
	}
	for range count {
		qp, err := d.pd.CreateQP(verbs.QPConfig{SendCQ: d.cq, SendDepth: idleDepth, RecvDepth: idleDepth})
		if err != nil {
			return err
		}
		d.qps = append(d.qps, qp)
		*endpoints = append(*endpoints, qp.Endpoint())
	}
	return nil
}

// Connect connects each QP to its peer.
func (d *Idler) Connect(peers []verbs.Endpoint, _ *worker.None) error {
	return connectAll(d.qps, peers)
}

// Expect posts the receives of one exchange. The ID of each is the length that it should get.
func (d *Idler) Expect(worker.None, *worker.None) error {
	sgl := []verbs.SGE{d.in.SGE()}
	for _, qp := range d.qps {
		if _, err := qp.PostRecv(verbs.RecvWR{ID: idleShort, SGL: sgl}, verbs.RecvWR{ID: idleLong, SGL: sgl}); err != nil {
			return err
		}
	}
	return nil
}

// Exchange sends a short and a long message on every QP, and receives the peer's.
func (d *Idler) Exchange(worker.None, *worker.None) error {
	messages := []verbs.SendWR{
		{Op: verbs.OpSend, SGL: []verbs.SGE{d.out.Slice(0, idleShort)}, Flags: verbs.Unsignaled},
		{Op: verbs.OpSend, SGL: []verbs.SGE{d.out.SGE()}},
	}
	var begun, sent int // QPs
	var buffer [64]verbs.WC
	for received := 0; sent < len(d.qps) || received < len(messages)*len(d.qps); {
		for ; begun < min(sent+idleWindow, len(d.qps)); begun++ {
			if _, err := d.qps[begun].PostSend(messages...); err != nil {
				return err
			}
		}
		wcs, err := await(d.cq, buffer[:], d.qps)
		if err != nil {
			return err
		}
		for _, wc := range wcs {
			switch {
			case wc.Op != verbs.WCRecv:
				sent++
			case uint64(wc.Len) != wc.ID:
				return fmt.Errorf("a message of %d bytes arrived as %d", wc.ID, wc.Len)
			default:
				received++
			}
		}
	}
	return nil
}
