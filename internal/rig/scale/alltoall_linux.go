package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/verbena/verbena/internal/rig/worker"
	"github.com/verbena/verbena/verbs"
)

// sharedPerProcess is the limit: 2 GiB for 100.
const sharedPerProcess = 2.0 * gib / 100

// checkAllToAll connects count processes each to each, has all send to all at
// once, and watches their shared memory.
func checkAllToAll(ctx context.Context, count int, r *report) error {
	hostBefore, err := hostSharedMemory()
	if err != nil {
		return err
	}
	nodes, err := worker.StartMany(ctx, count, worker.Options{})
	if err != nil {
		return err
	}
	defer nodes.Close()
	if err := connectMesh(nodes); err != nil {
		return err
	}

	// The workers' own files give an exact figure, but with so many busy processes
	// one sample may take seconds. The host's total is quick enough to catch a
	// short peak, but includes what other programs do meanwhile. The larger counts.
	own := watch(500*time.Millisecond, func() (int, error) { return sharedMemory(nodes...) })
	host := watch(10*time.Millisecond, hostSharedMemory)
	received := make([]Traffic, count)
	start := time.Now()
	err = nodes.Each(func(i int, p *worker.Process) error { return p.Call("Mesh.Exchange", worker.None{}, &received[i]) })
	took := time.Since(start)
	ownPeak, errOwn := own()
	hostPeak, errHost := host()
	if err := errors.Join(err, errOwn, errHost); err != nil {
		return err
	}

	var total Traffic
	for _, t := range received {
		total.Messages += t.Messages
		total.Bytes += t.Bytes
	}
	r.show("processes", float64(count))
	r.show("messages checked on arrival", float64(total.Messages))
	r.show("GiB in them", float64(total.Bytes)/gib)
	r.show("seconds of traffic", took.Seconds())
	r.show("MiB of shared memory at the peak, in the workers' files", float64(ownPeak)/mib)
	r.show("MiB of shared memory at the peak, gained by the host", float64(hostPeak-hostBefore)/mib)
	r.under("MiB, the larger of these", float64(max(ownPeak, hostPeak-hostBefore))/mib, sharedPerProcess*float64(count)/mib)
	return nil
}

func connectMesh(nodes worker.Group) error {
	offered := make([][]verbs.Endpoint, len(nodes)) // by each node, for each other in order
	err := nodes.Each(func(i int, p *worker.Process) error {
		return p.Call("Mesh.Open", Place{Index: i, Of: len(nodes)}, &offered[i])
	})
	if err != nil {
		return err
	}
	for i := range offered { // so that a node's number is its index in every list
		offered[i] = slices.Insert(offered[i], i, verbs.Endpoint{})
	}
	return nodes.Each(func(i int, p *worker.Process) error {
		var peers []verbs.Endpoint
		for j := range nodes {
			if j != i {
				peers = append(peers, offered[j][i])
			}
		}
		return p.Call("Mesh.Connect", peers, nil)
	})
}

func hostSharedMemory() (int, error) { return readSize("/proc/meminfo", "Shmem") }

// watch samples a figure, with pauses, until stop is called. That takes a last
// sample, and returns the highest.
func watch(pause time.Duration, sample func() (int, error)) (stop func() (int, error)) {
	var (
		peak    int
		err     error
		running sync.WaitGroup
	)
	take := func() {
		var value int
		value, err = sample()
		peak = max(peak, value)
	}
	ctx, cancel := context.WithCancel(context.Background())
	running.Go(func() {
		for err == nil && sleep(ctx, pause) == nil {
			take()
		}
	})
	return func() (int, error) {
		cancel()
		running.Wait()
		if err == nil {
			take()
		}
		return peak, err
	}
}
