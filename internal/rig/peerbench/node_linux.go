package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/verbena/verbena/internal/rig/worker"
	"github.com/verbena/verbena/verbs"
)

// A Node is a worker's side of the probes that use verbs. Those that time one
// connection use its first end.
type Node struct{ ends []*end }

// A Layout says which ends a node makes.
type Layout struct {
	Device           string
	Devices, EachHas int
}

// Open makes ends, and returns their endpoints.
func (n *Node) Open(layout Layout, endpoints *[]verbs.Endpoint) error {
	for range layout.Devices {
		hca, err := openDevice(layout.Device)
		if err != nil {
			return err
		}
		for range layout.EachHas {
			e, err := newEnd(hca)
			if err != nil {
				return err
			}
			n.ends = append(n.ends, e)
			*endpoints = append(*endpoints, e.qp.Endpoint())
		}
	}
	return nil
}

// Connect connects each end to its peer.
func (n *Node) Connect(peers []verbs.Endpoint, _ *worker.None) error {
	for i, e := range n.ends {
		if err := e.qp.Connect(peers[i]); err != nil {
			return err
		}
	}
	return nil
}

// Greet sends one ping on every end but the first skip, and takes one.
func (n *Node) Greet(skip int, _ *worker.None) error {
	for _, e := range n.ends[skip:] {
		if err := e.send(); err != nil {
			return err
		}
	}
	for _, e := range n.ends[skip:] {
		if err := e.sleep(); err != nil {
			return err
		}
	}
	return nil
}

// Check fails unless every end is still connected.
func (n *Node) Check(worker.None, *worker.None) error {
	for _, e := range n.ends {
		attr, err := e.qp.Query()
		if err != nil {
			return err
		}
		if attr.State != verbs.StateRTS {
			return errors.Join(fmt.Errorf("%v is in state %v", e.qp, attr.State), e.qp.Err())
		}
	}
	return nil
}

// Echo answers pings until the worker is killed.
func (n *Node) Echo(worker.None, *worker.None) error {
	for e := n.ends[0]; ; {
		if err := e.await(); err != nil {
			return err
		}
		if err := e.send(); err != nil {
			return err
		}
	}
}

// Ping returns the microseconds of a whole round trip to a node that echoes.
func (n *Node) Ping(d time.Duration, us *float64) (err error) {
	e := n.ends[0]
	*us, err = timeCalls(d, func() error {
		if err := e.send(); err != nil {
			return err
		}
		return e.await()
	})
	return err
}

// Compute starts goroutines that never block, and returns the buffer that the
// peer may write. From then on the worker makes no call to its device.
func (n *Node) Compute(goroutines int, buffer *verbs.RemoteBuffer) error {
	*buffer = n.ends[0].mr.Remote()
	for range goroutines {
		go func() {
			for x := uint64(1); x != 0; x *= 3 { // an odd number never becomes 0
			}
		}()
	}
	return nil
}

// Writes says where to write, and for how long.
type Writes struct {
	To       verbs.RemoteBuffer
	Duration time.Duration
}

// writeDepth is the number of writes in flight.
const writeDepth = 32

// Write returns the microseconds for each write of a whole region, in a stream.
func (n *Node) Write(w Writes, us *float64) (err error) {
	e := n.ends[0]
	// Untouched memory is one shared page of zeros, which would flatter a copy.
	for i := range e.mr.Bytes() {
		e.mr.Bytes()[i] = byte(i)
	}
	wr := verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{e.mr.SGE()}, Remote: w.To}
	for range writeDepth {
		if _, err := e.qp.PostSend(wr); err != nil {
			return err
		}
	}
	*us, err = timeCalls(w.Duration, func() error {
		if err := e.note(e.cq.Wait(context.Background(), e.wcs[:1])); err != nil {
			return err
		}
		_, err := e.qp.PostSend(wr)
		return err
	})
	return err
}

// A Team is goroutines that share one pair of devices.
type Team struct {
	Device     string
	Goroutines int
	Duration   time.Duration
}

// RoundTrips gives each goroutine both ends of a connection of its own. It
// returns the time that they ran, in microseconds, over the round trips of all.
func (*Node) RoundTrips(team Team, us *float64) error {
	here, errHere := openDevice(team.Device)
	there, errThere := openDevice(team.Device)
	if err := errors.Join(errHere, errThere); err != nil {
		return err
	}
	var trips []func() error
	for range team.Goroutines {
		a, b, err := newPair(here, there)
		if err != nil {
			return err
		}
		trips = append(trips, func() error {
			if err := pass(a, b); err != nil {
				return err
			}
			return pass(b, a)
		})
	}
	if _, err := timeTogether(team.Duration/10, trips); err != nil {
		return err
	}
	var err error
	*us, err = timeTogether(team.Duration, trips)
	return err
}

func pass(from, to *end) error {
	if err := from.send(); err != nil {
		return err
	}
	return to.await()
}

// timeTogether repeats each call in a goroutine of its own. All share one span
// of time, so goroutines that only take turns gain nothing.
func timeTogether(d time.Duration, calls []func() error) (float64, error) {
	counts, errs := make([]int, len(calls)), make([]error, len(calls))
	var running sync.WaitGroup
	start := time.Now()
	for i, call := range calls {
		running.Go(func() { counts[i], errs[i] = repeatUntil(start.Add(d), call) })
	}
	running.Wait()
	took := time.Since(start)
	total := 0
	for _, n := range counts {
		total += n
	}
	return microseconds(took, total), errors.Join(errs...)
}
