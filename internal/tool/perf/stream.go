package perf

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/verbena/verbena/verbs"
)

// noGroup is the ID of a request that does not end its group.
const noGroup = math.MaxUint64

// A group is Signal messages that go to one QP, Batch to a post. Only its last
// request is signaled, and the group is not posted again until that completion
// has been polled, which is when a device frees the slots of its send queue.
type group struct {
	requests []verbs.SendWR
	first    int // the number of its first slot
	qp       int
	seed     uint64 // of its first message
}

// A stream keeps Depth messages in flight.
type stream struct {
	*end
	groups  []group
	free    []int // groups that are not in flight
	perPost int   // requests
	// turns holds a QP's index once for each group that it has room for, and
	// gives them out in turn.
	turns      []int
	head, tail int
	seeds      []uint64 // for each QP, of its next message
}

func (c Config) groupsPerQP() int { return (c.Depth/c.Signal + c.QPs - 1) / c.QPs }

// A write is verified by reading it back.
func (c Config) requestsPerGroup() int {
	if c.Verify && c.Test == WriteBW {
		return 2 * c.Signal
	}
	return c.Signal
}

// firstSeed keeps the QPs' messages apart.
func firstSeed(qp int) uint64 { return uint64(qp+1) << 48 }

func newStream(e *end) *stream {
	s := &stream{end: e, groups: make([]group, e.Depth/e.Signal)}
	s.perPost = e.requestsPerGroup() / (e.Signal / e.Batch)
	for id := range s.groups {
		g := &s.groups[id]
		g.first = id * e.Signal
		if e.Verify || id == 0 {
			g.requests = e.groupRequests(g.first)
		} else { // all use one buffer, so one list serves, and stays in the cache
			g.requests = s.groups[0].requests
		}
		s.free = append(s.free, id)
	}
	for i := range e.groupsPerQP() * e.QPs {
		s.turns = append(s.turns, i%e.QPs)
	}
	for qp := range e.QPs {
		s.seeds = append(s.seeds, firstSeed(qp))
	}
	return s
}

// groupRequests returns the requests of the group whose slots begin at first.
func (e *end) groupRequests(first int) []verbs.SendWR {
	var requests []verbs.SendWR
	for i := range e.Signal {
		requests = append(requests, e.request(e.Test.opcode(), first+i))
	}
	for i := range e.requestsPerGroup() - e.Signal {
		wr := e.request(verbs.OpRead, first+i)
		wr.Remote = requests[i].Remote
		requests = append(requests, wr)
	}
	for i := range len(requests) - 1 {
		requests[i].ID = noGroup
		requests[i].Flags = verbs.Unsignaled
	}
	return requests
}

// clockShare spaces a stream's readings of the clock, each of which costs as
// much as a small message. The next comes when the count of messages has grown
// by one part in clockShare, so a run overshoots its time by about that share.
const clockShare = 64

// run streams for a span. The time ends with the last completion.
func (s *stream) run(limit span) (Result, error) {
	var n, nextReading int64
	start := time.Now()
	for {
		for n < limit.messages && len(s.free) > 0 {
			if err := s.post(); err != nil {
				return Result{}, err
			}
			n += int64(s.Signal)
		}
		if len(s.free) == len(s.groups) {
			break
		}
		if err := s.reap(); err != nil {
			return Result{}, err
		}
		if s.ctx.Err() != nil {
			return Result{}, context.Cause(s.ctx)
		}
		if n >= nextReading {
			nextReading = n + n/clockShare
			if time.Since(start) >= limit.time {
				limit.messages = n
			}
		}
	}
	seconds := max(time.Since(start), 1).Seconds()
	return Result{Messages: n, Seconds: seconds, Throughput: &Throughput{
		GBPerSecond: float64(n) * float64(s.Size) / seconds / 1e9, MmsgPerSecond: float64(n) / seconds / 1e6,
		Depth: s.Depth, Batch: s.Batch, Signal: s.Signal, QPs: s.QPs,
	}}, nil
}

// post sends one free group.
func (s *stream) post() error {
	id := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	g := &s.groups[id]
	g.qp = s.turns[s.head]
	s.head = s.nextTurn(s.head)
	if s.Verify {
		s.prepare(g)
	}
	g.requests[len(g.requests)-1].ID = uint64(id)
	if s.credits.word != nil {
		if err := s.spendCredits(s.Signal); err != nil {
			return err
		}
	}
	qp := s.qps[g.qp]
	for rest := g.requests; len(rest) > 0; rest = rest[s.perPost:] {
		if _, err := qp.PostSend(rest[:s.perPost]...); err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) nextTurn(i int) int {
	if i+1 == len(s.turns) {
		return 0
	}
	return i + 1
}

// prepare gives each message of a group its own bytes, or clears their place.
func (s *stream) prepare(g *group) {
	g.seed = s.seeds[g.qp]
	s.seeds[g.qp] += uint64(s.Signal)
	for i := range s.Signal {
		if s.Test == ReadBW {
			clear(s.bytes(s.inSlot(g.first + i)))
		} else {
			fill(s.bytes(s.outSlot(g.first+i)), g.seed+uint64(i))
		}
	}
}

func (s *stream) reap() error {
	wcs, err := s.await()
	for i := range wcs {
		id := wcs[i].ID
		if id == noGroup { // some devices signal everything
			continue
		}
		if id >= uint64(len(s.groups)) || len(s.free) == len(s.groups) {
			return fmt.Errorf("the device completed a request that was not posted: ID %d", id)
		}
		g := &s.groups[id]
		if s.Verify && s.Test.opcode() != verbs.OpSend {
			if err := s.verify(g); err != nil {
				return err
			}
		}
		s.free = append(s.free, int(id))
		s.turns[s.tail] = g.qp
		s.tail = s.nextTurn(s.tail)
	}
	return err
}

func (s *stream) verify(g *group) error {
	seed := g.seed
	if s.Test == ReadBW { // the server filled each slot once
		seed = uint64(g.first)
	}
	for i := range s.Signal {
		if err := compare(s.bytes(s.inSlot(g.first+i)), seed+uint64(i)); err != nil {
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
		if e.credits.word != nil {
			wcs = e.takeCreditCompletion(wcs)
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
		if e.credits.word != nil {
			if err := e.giveCredits(wcs); err != nil {
				return err
			}
		}
	}
	return nil
}
