// Package hotpath holds the benchmarks that come with the conformance suite. Both
// ends of each are on the device under test, and one goroutine drives them.
package hotpath

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/verbena/verbena/conformance/internal/suite"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs"
)

// Benchmark is one operation to time.
type Benchmark struct {
	Name        string
	Description string
	// Bytes is the payload of one operation, if its bandwidth is of interest.
	Bytes int

	needs []verbs.Opcode
	op    func(r *Rig) error
}

const (
	small = 8
	large = 64 << 10
	batch = 16
)

// Benchmarks returns them all.
func Benchmarks() []Benchmark {
	return []Benchmark{
		{Name: "poll-empty", Description: "Poll a CQ that is empty", op: (*Rig).pollEmpty},
		{Name: "send-8", Description: "Post a receive and a send of 8 bytes, and poll both completions", op: (*Rig).send},
		oneSided("write-8", "Write 8 bytes and poll the completion", verbs.OpWrite, small, 1),
		oneSided("read-8", "Read 8 bytes and poll the completion", verbs.OpRead, small, 1),
		oneSided("fetch-add", "Fetch and add, and poll the completion", verbs.OpFetchAdd, small, 1),
		oneSided("write-8x16", "Post 16 writes of 8 bytes at once, and poll the last one's completion", verbs.OpWrite, small, batch),
		oneSided("write-64Kx16", "Post 16 writes of 64 KiB at once, and poll the last one's completion", verbs.OpWrite, large, batch),
		oneSided("read-64Kx16", "Post 16 reads of 64 KiB at once, and poll the last one's completion", verbs.OpRead, large, batch),
	}
}

func oneSided(name, description string, op verbs.Opcode, size, count int) Benchmark {
	b := Benchmark{Name: name, Description: description, needs: []verbs.Opcode{op}}
	b.op = func(r *Rig) error { return r.oneSided(op, size, count) }
	if size == large {
		b.Bytes = size * count
	}
	return b
}

// Do carries the operation out once.
func (b Benchmark) Do(r *Rig) error { return b.op(r) }

// Measurement is what [Benchmark.Measure] counted.
type Measurement struct {
	Operations  int
	Elapsed     time.Duration
	Allocations uint64
}

// Measure repeats the operation for about d.
func (b Benchmark) Measure(ctx context.Context, device iface.Provider, at suite.Address, d time.Duration) (m Measurement, err error) {
	rig, err := b.Prepare(ctx, device, at)
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, rig.Close()) }()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	// The rounds grow, so that reading the clock costs next to nothing.
	for start := time.Now(); m.Elapsed < d; m.Elapsed = time.Since(start) {
		for range 1 + m.Operations/8 {
			if err := b.op(rig); err != nil {
				return m, err
			}
			m.Operations++
		}
	}
	runtime.ReadMemStats(&after)
	m.Allocations = after.Mallocs - before.Mallocs
	return m, nil
}
