package perf

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/verbena/verbena/verbs"
)

// noBatch is the ID of a request that does not end its batch.
const noBatch = math.MaxUint64

// A batch is a list of requests that is posted again and again.
type batch struct {
	requests []verbs.SendWR
	first    int // the number of its first slot
	qp       int
	seed     uint64 // of its first message
}

// A stream keeps Depth messages in flight.
type stream struct {
	*end
	batches []batch
	free    []int // batches that are not in flight
	// turns holds a QP's index once for each batch that it has room for, and
	// gives them out in turn.
	turns      []int
	head, tail int
	seeds      []uint64 // for each QP, of its next message
}

func (c Config) batchesPerQP() int { return (c.Depth/c.Batch + c.QPs - 1) / c.QPs }

// A write is verified by reading it back.
func (c Config) requestsPerBatch() int {
	if c.Verify && c.Test == WriteBW {
		return 2 * c.Batch
	}
	return c.Batch
}

// firstSeed keeps the QPs' messages apart.
func firstSeed(qp int) uint64 { return uint64(qp+1) << 48 }

func newStream(e *end) *stream {
	s := &stream{end: e, batches: make([]batch, e.Depth/e.Batch)}
	for id := range s.batches {
		b := &s.batches[id]
		b.first = id * e.Batch
		for i := range e.Batch {
			b.requests = append(b.requests, e.request(e.Test.opcode(), b.first+i))
		}
		for i := range e.requestsPerBatch() - e.Batch {
			wr := e.request(verbs.OpRead, b.first+i)
			wr.Remote = b.requests[i].Remote
			b.requests = append(b.requests, wr)
		}
		for i := range b.requests {
			b.requests[i].ID, b.requests[i].Flags = noBatch, verbs.Unsignaled
		}
		last := &b.requests[len(b.requests)-1]
		last.ID, last.Flags = uint64(id), 0
		s.free = append(s.free, id)
	}
	for i := range e.batchesPerQP() * e.QPs {
		s.turns = append(s.turns, i%e.QPs)
	}
	for qp := range e.QPs {
		s.seeds = append(s.seeds, firstSeed(qp))
	}
	return s
}

// run streams for a span. The time ends with the last completion.
func (s *stream) run(limit span) (Result, error) {
	var n int64
	start := time.Now()
	for {
		for more := n == 0 || time.Since(start) < limit.time; more && n < limit.messages && len(s.free) > 0; n += int64(s.Batch) {
			if err := s.post(); err != nil {
				return Result{}, err
			}
		}
		if len(s.free) == len(s.batches) {
			break
		}
		if err := s.reap(); err != nil {
			return Result{}, err
		}
		if s.ctx.Err() != nil {
			return Result{}, context.Cause(s.ctx)
		}
	}
	seconds := max(time.Since(start), 1).Seconds()
	return Result{Messages: n, Seconds: seconds, Throughput: &Throughput{
		GBPerSecond: float64(n) * float64(s.Size) / seconds / 1e9, MmsgPerSecond: float64(n) / seconds / 1e6,
		Depth: s.Depth, Batch: s.Batch, QPs: s.QPs,
	}}, nil
}

func (s *stream) post() error {
	b := &s.batches[s.free[len(s.free)-1]]
	s.free = s.free[:len(s.free)-1]
	b.qp, s.head = s.turns[s.head], (s.head+1)%len(s.turns)
	if s.Verify {
		b.seed = s.seeds[b.qp]
		s.seeds[b.qp] += uint64(s.Batch)
		for i := range s.Batch {
			if s.Test == ReadBW {
				clear(s.bytes(s.inSlot(b.first + i)))
			} else {
				fill(s.bytes(s.outSlot(b.first+i)), b.seed+uint64(i))
			}
		}
	}
	_, err := s.qps[b.qp].PostSend(b.requests...)
	return err
}

func (s *stream) reap() error {
	wcs, err := s.await()
	for i := range wcs {
		id := wcs[i].ID
		if id == noBatch { // some devices signal everything
			continue
		}
		if id >= uint64(len(s.batches)) || len(s.free) == len(s.batches) {
			return fmt.Errorf("the device completed a request that was not posted: ID %d", id)
		}
		b := &s.batches[id]
		if s.Verify && s.Test.opcode() != verbs.OpSend {
			if err := s.verify(b); err != nil {
				return err
			}
		}
		s.free = append(s.free, int(id))
		s.turns[s.tail], s.tail = b.qp, (s.tail+1)%len(s.turns)
	}
	return err
}

func (s *stream) verify(b *batch) error {
	seed := b.seed
	if s.Test == ReadBW { // the server filled each slot once
		seed = uint64(b.first)
	}
	for i := range s.Batch {
		if err := compare(s.bytes(s.inSlot(b.first+i)), seed+uint64(i)); err != nil {
			return err
		}
	}
	return nil
}

// inbox is the server's state in a stream of sends.
type inbox struct {
	again []verbs.RecvWR
	seeds map[uint32]uint64 // for each QP number, of its next message
}

// sink receives until total messages have arrived, or for ever if that is negative.
func (e *end) sink(total int64) error {
	in := &e.inbox
	if in.seeds == nil {
		in.again, in.seeds = make([]verbs.RecvWR, len(e.wcs)), map[uint32]uint64{}
		for i, qp := range e.qps {
			in.seeds[qp.Num()] = firstSeed(i)
		}
	}
	for total < 0 || e.arrived < total {
		if e.ctx.Err() != nil { // a busy loop never gets as far as await's check
			return context.Cause(e.ctx)
		}
		wcs, err := e.await()
		if err != nil {
			return err
		}
		for i := range wcs {
			wc := &wcs[i]
			if int(wc.Len) != e.Size || wc.ID >= uint64(len(e.receives)) {
				return fmt.Errorf("a message of %d bytes arrived as %d, in receive %d of %d", e.Size, wc.Len, wc.ID, len(e.receives))
			}
			if e.Verify {
				if err := compare(e.bytes(e.inSlot(int(wc.ID))), in.seeds[wc.QPN]); err != nil {
					return err
				}
				in.seeds[wc.QPN]++
			}
			in.again[i] = e.receives[wc.ID]
		}
		e.arrived += int64(len(wcs))
		if _, err := e.postRecv(in.again[:len(wcs)]...); err != nil {
			return err
		}
	}
	return nil
}
