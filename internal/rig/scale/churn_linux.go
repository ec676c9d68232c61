package main

import (
	"context"
	"time"

	"github.com/verbena/verbena/internal/rig/worker"
)

const (
	churnStages = 10
	// What counts as flat. These leave room for the threads and the heap of Go's
	// runtime, and do not depend on the number of connections.
	flatPageTables  = 256 * kib
	flatMappings    = 32
	flatDescriptors = 8
)

// checkChurn opens and closes count connections between two processes, in
// stages. The first fills pools and caches. After no later one may either process
// hold more than it did then.
func checkChurn(ctx context.Context, count int, r *report) error {
	ends, err := worker.StartMany(ctx, 2, worker.Options{})
	if err != nil {
		return err
	}
	defer ends.Close()
	server, client := ends[0], ends[1]
	dials := Dials{Count: (count + churnStages - 1) / churnStages}
	total := dials.Count * churnStages
	if err := server.Call("Sockets.Listen", Service{Count: total}, &dials.Address); err != nil {
		return err
	}
	var first, most [2]Usage
	start := time.Now()
	for stage := range churnStages {
		if err := client.Call("Sockets.Dial", dials, nil); err != nil {
			return err
		}
		if err := server.Call("Sockets.Await", dials.Count, nil); err != nil {
			return err
		}
		for i, p := range ends {
			u, err := usageOf(p)
			if err != nil {
				return err
			}
			if stage == 0 {
				first[i] = u
			}
			most[i].PageTables = max(most[i].PageTables, u.PageTables)
			most[i].Mappings = max(most[i].Mappings, u.Mappings)
			most[i].Descriptors = max(most[i].Descriptors, u.Descriptors)
			most[i].Heap = max(most[i].Heap, u.Heap)
		}
	}
	r.show("connections opened and closed", float64(total))
	r.show("connections a second", float64(total)/time.Since(start).Seconds())
	for i, who := range []string{"server", "client"} {
		r.atMost(who+": KiB of page tables gained", float64(most[i].PageTables-first[i].PageTables)/kib, flatPageTables/kib)
		r.atMost(who+": mappings gained", float64(most[i].Mappings-first[i].Mappings), flatMappings)
		r.atMost(who+": descriptors gained", float64(most[i].Descriptors-first[i].Descriptors), flatDescriptors)
		r.show(who+": KiB of heap gained", float64(most[i].Heap-first[i].Heap)/kib)
	}
	return nil
}
