package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/verbs"
)

// ending is what happens to one end of a connection in mid-transfer.
type ending struct {
	name       string
	harm       func(*end) error
	endsDevice bool
}

var (
	orderly = ending{name: "left to finish"}
	harms   = []ending{
		{name: "drained", harm: func(e *end) error { return e.qp.Drain(context.Background()) }},
		{name: "partitioned", harm: func(e *end) error { e.device.faults.Table.Impair(faults.Network{Loss: 1}); return nil }},
		{name: "closed all at once", harm: func(e *end) error { return e.closeAtOnce() }},
		{name: "closed with their context", harm: func(e *end) error { return e.closeAtOnce(e.device.Context) }, endsDevice: true},
		{name: "on a removed device", harm: func(e *end) error { e.device.faults.Table.Remove(); return nil }, endsDevice: true},
	}
)

const harmsThatKeepTheDevice = 3

// connection is the plan and the life of one pair of QPs.
type connection struct {
	*worker
	random  *rand.Rand
	ending  ending
	network faults.Network
	harmed  atomic.Bool // set before the harm begins
}

func (w *worker) plan(random *rand.Rand) *connection {
	c := &connection{worker: w, random: random, ending: orderly}
	if choices := harms; random.IntN(2) == 0 {
		if w.lasting {
			choices = harms[:harmsThatKeepTheDevice]
		}
		c.ending = choices[random.IntN(len(choices))]
	}
	sometimes := func() float64 { return max(0, random.Float64()*3-2) }
	c.network = faults.Network{
		Seed: random.Uint64(), Loss: 0.1 * sometimes(), Duplication: 0.2 * sometimes(),
		Jitter: time.Duration(float64(200*time.Microsecond) * sometimes()),
	}
	return c
}

func (c *connection) run() (err error) {
	ends := [2]*end{{device: c.devices[0]}, {device: c.devices[1]}}
	defer func() { err = errors.Join(err, ends[0].closeAtOnce(), ends[1].closeAtOnce()) }()
	if err := errors.Join(ends[0].open(c.random), ends[1].open(c.random)); err != nil {
		return err
	}
	// Only a connection that has no excuse for failing gets a long timeout.
	timeout := 8 * time.Millisecond
	if c.ending.harm == nil && c.network == (faults.Network{Seed: c.network.Seed}) {
		timeout = time.Second
	}
	options := []verbs.ConnectOption{verbs.WithACKTimeout(timeout), verbs.WithMTU(verbs.MTU256 + verbs.MTU(c.random.IntN(5)))}
	for i, e := range ends {
		e.device.faults.Table.Impair(c.network)
		if err := e.qp.Connect(ends[1-i].qp.Endpoint(), options...); err != nil {
			return err
		}
	}

	var results [2]error
	var flows sync.WaitGroup
	batches := 1 + c.random.IntN(10)
	for i := range ends {
		f := newFlow(c, ends[i], ends[1-i], i)
		flows.Go(func() {
			for n := 0; results[i] == nil && (n < batches || c.ending.harm != nil); n++ {
				results[i] = f.batch()
			}
		})
	}
	if c.ending.harm != nil {
		time.Sleep(time.Duration(c.random.IntN(10_000)) * time.Microsecond)
		c.harmed.Store(true)
		err = c.ending.harm(ends[c.random.IntN(2)])
	}
	flows.Wait()

	gaveUp := timeout < time.Second && errors.Is(errors.Join(ends[0].qp.Err(), ends[1].qp.Err()), verbs.StatusRetryExceeded)
	if gaveUp && c.ending.harm == nil {
		c.count("ran out of retries on a bad network")
	} else {
		c.count(c.ending.name)
	}
	for _, result := range results {
		if _, excused := errors.AsType[afterHarm](result); errors.Is(result, errWrong) || !excused && !gaveUp {
			err = errors.Join(err, result)
		}
	}
	return err
}

// memoryGuard keeps the flows from touching a closed region. That would not
// fault, but the kernel would keep the pages, which would look like a leak.
type memoryGuard struct {
	mu      sync.RWMutex
	closing bool
}

func (g *memoryGuard) touch(use func() error) error {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.closing {
		return verbs.ErrClosed
	}
	return use()
}

// end is the objects of one side.
type end struct {
	device          *device
	objects         []verbs.Object
	mr              *verbs.MR
	sends, receives *verbs.CQ
	qp              *verbs.QP
	postRecv        func(...verbs.RecvWR) (int, error)
	memory          memoryGuard
}

func (e *end) open(random *rand.Rand) error {
	pd, err := e.device.AllocPD()
	if err != nil {
		return err
	}
	e.objects = append(e.objects, pd)
	const access = verbs.LocalWrite | verbs.RemoteAccess
	if random.IntN(3) == 0 {
		e.mr, err = pd.Register(make([]byte, regionLen), access)
	} else {
		e.mr, err = pd.Alloc(regionLen, access)
	}
	if err != nil {
		return err
	}
	for _, cq := range []**verbs.CQ{&e.sends, &e.receives} {
		if *cq, err = e.device.CreateCQ(verbs.CQConfig{Depth: slots}); err != nil {
			return err
		}
		e.objects = append(e.objects, *cq)
	}
	// Some connections start just before the PSN wraps.
	config := verbs.QPConfig{SendCQ: e.sends, RecvCQ: e.receives, SendDepth: slots, RecvDepth: slots, PSN: new(1<<24 - 1 - random.Uint32N(1<<random.IntN(24)))}
	if random.IntN(3) == 0 {
		if config.SRQ, err = pd.CreateSRQ(verbs.SRQConfig{Depth: slots}); err != nil {
			return err
		}
		e.objects = append(e.objects, config.SRQ)
	}
	if e.qp, err = pd.CreateQP(config); err != nil {
		return err
	}
	e.objects = append(e.objects, e.mr, e.qp)
	if e.postRecv = e.qp.PostRecv; config.SRQ != nil {
		e.postRecv = config.SRQ.PostRecv
	}
	return nil
}

// closeAtOnce closes each object from a goroutine of its own, and then those
// that were still in use at that moment.
func (e *end) closeAtOnce(more ...verbs.Object) error {
	e.memory.mu.Lock()
	e.memory.closing = true
	e.memory.mu.Unlock()
	objects := append(more, e.objects...)
	errs := make([]error, len(objects))
	var all sync.WaitGroup
	for i, o := range objects {
		all.Go(func() { errs[i] = o.Close() })
	}
	all.Wait()
	for i, o := range objects {
		if errors.Is(errs[i], verbs.ErrBusy) {
			errs[i] = o.Close()
		}
	}
	return errors.Join(errs...)
}
