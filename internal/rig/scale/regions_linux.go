package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/verbena/verbena/internal/rig/worker"
	"github.com/verbena/verbena/verbs"
)

const (
	regionSize = 4 * kib
	// Regions share mappings and descriptors: at least this many to one, beside a
	// fixed number that the device and Go's runtime may add.
	regionsPerMapping = 100
	fixedMappings     = 32
	// A peer reads about this many of the regions.
	regionsRead = 1000
)

// checkRegions keeps count regions from Alloc alive at once, each with bytes of
// its own, and then closes them.
func checkRegions(ctx context.Context, count int, r *report) error {
	p, err := worker.Start(ctx, worker.Options{})
	if err != nil {
		return err
	}
	defer p.Close()
	if err := p.Call("Regions.Open", worker.None{}, nil); err != nil {
		return err
	}
	before, err := usageOf(p)
	if err != nil {
		return err
	}
	start := time.Now()
	if err := p.Call("Regions.Alloc", count, nil); err != nil {
		return err
	}
	r.show("live regions of 4 KiB", float64(count))
	r.show("µs to make and touch each", time.Since(start).Seconds()*1e6/float64(count))
	live, err := usageOf(p)
	if err != nil {
		return err
	}
	limit := float64(fixedMappings + count/regionsPerMapping)
	r.atMost("mappings added", float64(live.Mappings-before.Mappings), limit)
	r.atMost("descriptors added", float64(live.Descriptors-before.Descriptors), limit)
	r.show("bytes of heap for each", float64(live.Heap-before.Heap)/float64(count))

	var read int
	if err := p.Call("Regions.Verify", worker.None{}, &read); err != nil {
		return err
	}
	r.show("regions that a peer read by their keys", float64(read))
	if err := p.Call("Regions.Close", worker.None{}, nil); err != nil {
		return err
	}
	left, err := sharedMemory(p)
	if err != nil {
		return err
	}
	// A little may be kept for the next regions, and the peer's rings may linger.
	r.atMost("MiB of shared memory after closing them", float64(left)/mib, 8+float64(count)*regionSize/mib/100)
	return nil
}

// Regions is a worker's side of checkRegions.
type Regions struct {
	pd  *verbs.PD
	mrs []*verbs.MR
}

// Open opens the device.
func (r *Regions) Open(worker.None, *worker.None) (err error) {
	r.pd, err = openPD()
	return err
}

// tag is what region i holds in its first and last 8 bytes. It is never 0.
func tag(i int) uint64 { return uint64(i) + 1 }

func hasTag(b []byte, i int) bool {
	return binary.LittleEndian.Uint64(b) == tag(i) && binary.LittleEndian.Uint64(b[regionSize-8:]) == tag(i)
}

// Alloc makes the regions, and tags each.
func (r *Regions) Alloc(count int, _ *worker.None) error {
	r.mrs = make([]*verbs.MR, 0, count)
	for i := range count {
		mr, err := r.pd.Alloc(regionSize, verbs.LocalWrite|verbs.RemoteRead)
		if err != nil {
			return fmt.Errorf("region %d of %d: %w", i+1, count, err)
		}
		binary.LittleEndian.PutUint64(mr.Bytes(), tag(i))
		binary.LittleEndian.PutUint64(mr.Bytes()[regionSize-8:], tag(i))
		r.mrs = append(r.mrs, mr)
	}
	return nil
}

// Verify checks every region's tag, and has a second device read an even sample.
func (r *Regions) Verify(_ worker.None, read *int) error {
	for i, mr := range r.mrs {
		if !hasTag(mr.Bytes(), i) {
			return fmt.Errorf("region %d has lost its bytes", i+1)
		}
	}
	peer, err := openPD()
	if err != nil {
		return err
	}
	defer peer.Context().Close()
	here, errHere := newQP(r.pd)
	there, errThere := newQP(peer)
	landing, errLanding := peer.Alloc(regionSize, verbs.LocalWrite)
	if err := errors.Join(errHere, errThere, errLanding); err != nil {
		return err
	}
	defer here.Close()
	if err := errors.Join(here.Connect(there.Endpoint()), there.Connect(here.Endpoint())); err != nil {
		return err
	}
	var wcs [1]verbs.WC
	for i := len(r.mrs) - 1; i >= 0; i -= max(1, len(r.mrs)/regionsRead) {
		if _, err := there.PostSend(verbs.SendWR{Op: verbs.OpRead, SGL: []verbs.SGE{landing.SGE()}, Remote: r.mrs[i].Remote()}); err != nil {
			return err
		}
		if _, err := await(there.SendCQ(), wcs[:], []*verbs.QP{there}); err != nil {
			return fmt.Errorf("reading region %d: %w", i+1, err)
		}
		if !hasTag(landing.Bytes(), i) {
			return fmt.Errorf("a read of region %d brought other bytes", i+1)
		}
		*read++
	}
	return nil
}

func newQP(pd *verbs.PD) (*verbs.QP, error) {
	cq, err := pd.Context().CreateCQ(verbs.CQConfig{})
	if err != nil {
		return nil, err
	}
	return pd.CreateQP(verbs.QPConfig{SendCQ: cq})
}

// Close closes the regions one by one, and leaves the device open.
func (r *Regions) Close(worker.None, *worker.None) error {
	for _, mr := range r.mrs {
		if err := mr.Close(); err != nil {
			return err
		}
	}
	r.mrs = nil
	return nil
}
