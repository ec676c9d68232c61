package main

import (
	"context"
	"math"

	"github.com/verbena/verbena/internal/rig/worker"
)

func checkConnectionsOfOneProcess(ctx context.Context, count int, r *report) error {
	return checkConnections(ctx, 1, count, r)
}

func checkConnectionsOfManyProcesses(ctx context.Context, count int, r *report) error {
	return checkConnections(ctx, count, count, r)
}

// checkConnections holds count connections open to one server, from clients that
// take turns. It judges what the second half of them adds, which leaves out what
// a device costs however few connections it has.
func checkConnections(ctx context.Context, clients, count int, r *report) error {
	all, err := worker.StartMany(ctx, 1+clients, worker.Options{})
	if err != nil {
		return err
	}
	defer all.Close()
	server := all[0]
	dial := Dials{Count: 1, Hold: true}
	if err := server.Call("Sockets.Listen", Service{Hold: true, Count: count}, &dial.Address); err != nil {
		return err
	}
	// grow makes the connections of a range, and measures the server and the first client.
	grow := func(from, to int) ([]Usage, error) {
		for i := from; i < to; i++ {
			if err := all[1+i%clients].Call("Sockets.Dial", dial, nil); err != nil {
				return nil, err
			}
		}
		if err := server.Call("Sockets.Await", to-from, nil); err != nil {
			return nil, err
		}
		return lastingUsage(ctx, all[:2])
	}
	half, err := grow(0, count/2)
	if err != nil {
		return err
	}
	full, err := grow(count/2, count)
	if err != nil {
		return err
	}
	r.show("connections", float64(count))
	r.show("client processes", float64(clients))
	added := float64(count - count/2)
	for i, who := range []string{"server", "client"} {
		r.show(who+": goroutines in all", float64(full[i].Goroutines))
		r.show(who+": descriptors in all", float64(full[i].Descriptors))
		if all[i] == server || clients == 1 {
			r.atMost(who+": goroutines for each further connection", float64(full[i].Goroutines-half[i].Goroutines)/added, 1)
			r.atMost(who+": descriptors for each further connection", float64(full[i].Descriptors-half[i].Descriptors)/added, 1)
		}
	}
	return all.Each(func(_ int, p *worker.Process) error { return p.Call("Sockets.Probe", worker.None{}, nil) })
}

// lastingUsage returns the fewest goroutines and descriptors that each process
// has in a few samples, and so leaves out those of a handshake or a timer.
func lastingUsage(ctx context.Context, processes worker.Group) ([]Usage, error) {
	const samples = 5
	least := make([]Usage, len(processes))
	for i := range least {
		least[i] = Usage{Goroutines: math.MaxInt, Descriptors: math.MaxInt}
	}
	for range samples {
		if err := sleep(ctx, restTime/5/samples); err != nil {
			return nil, err
		}
		for i, p := range processes {
			u, err := usageOf(p)
			if err != nil {
				return nil, err
			}
			least[i].Goroutines = min(least[i].Goroutines, u.Goroutines)
			least[i].Descriptors = min(least[i].Descriptors, u.Descriptors)
		}
	}
	return least, nil
}
