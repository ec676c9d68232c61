package rxe_test

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/verbstest"
)

var mixRounds = flag.Uint64("mix.rounds", 1, "play this many times as many random mixes, with further seeds")

const mixLength = 100

// stream is one direction of a connection, with memory of its own at both ends.
type stream struct {
	link
	local, remote arenas
}

// duplex is a connection that plays a mix in each direction at once.
type duplex struct {
	*verbstest.Pair
	mtu     int
	streams [2]stream
}

func newDuplex(t *testing.T, options string, mtu int, with ...verbs.ConnectOption) *duplex {
	p := verbstest.Config{Options: fmt.Sprintf("%s,mtu=%d", options, mtu), Size: 4096}.NewPair(t)
	newQP := func(e *verbstest.End) *verbs.QP {
		return must(e.PD.CreateQP(verbs.QPConfig{
			SendCQ: must(e.Context.CreateCQ(verbs.CQConfig{Depth: mixDepth})), SendDepth: mixDepth, SendSGE: mixSGEs, Inline: mixInline,
			RecvCQ: must(e.Context.CreateCQ(verbs.CQConfig{Depth: mixLength})), RecvDepth: mixLength, RecvSGE: mixSGEs,
			PSN: new(uint32(1<<24 - 500)), // the first mix crosses the wrap
		}))
	}
	l := join(t, options, newQP(p.A), newQP(p.B), with...)
	return &duplex{Pair: p, mtu: mtu, streams: [2]stream{
		{link: l, local: newArenas(p.A.PD, 10), remote: newArenas(p.B.PD, 20)},
		{link: link{a: l.b, b: l.a}, local: newArenas(p.B.PD, 30), remote: newArenas(p.A.PD, 40)},
	}}
}

// play plays two mixes. After each batch of the first, while that is in flight,
// it tells meanwhile how many of its requests have been posted.
func (d *duplex) play(t *testing.T, seed uint64, meanwhile func(posted int)) {
	t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
		concurrently(t, 2, func(t *testing.T, i int) {
			s := d.streams[i]
			p := newPlanner(2*seed+uint64(i), d.mtu, s.local, s.remote)
			s.play(t, p, func(posted int) {
				if i == 0 && meanwhile != nil {
					meanwhile(posted)
				}
			})
		})
	})
	if t.Failed() {
		t.FailNow() // the model and the memory have parted
	}
}

func (s stream) play(t *testing.T, p *planner, meanwhile func(posted int)) {
	steps := p.plan(mixLength)
	completed := 0
	for posted := 0; posted < len(steps); {
		batch := steps[posted:min(len(steps), posted+1+p.IntN(mixDepth/2))]
		posted += len(batch)
		for posted-completed > mixDepth {
			completed += s.complete(t, steps[completed:])
		}
		if p.oneIn(8) {
			s.postRequests(t, batch)
			s.b.Context().Progress() // the requests may find no receive
			s.postReceives(t, batch)
		} else {
			s.postReceives(t, batch)
			s.postRequests(t, batch)
		}
		meanwhile(posted)
	}
	for completed < len(steps) {
		completed += s.complete(t, steps[completed:])
	}

	for _, step := range steps {
		if consumesReceive(step.request.Op) {
			step.received.QPN = s.b.Num()
			require.Equal(t, step.received, await(t, s.b.RecvCQ()), "%v of %d bytes", step.request.Op, step.size)
		}
	}
	require.Empty(t, pollAll(s.a.SendCQ()))
	require.Empty(t, pollAll(s.b.RecvCQ()))
	for i, kind := range []string{"Alloc", "heap"} {
		sameBytes(t, s.local[i].model, s.local[i].mr.Bytes(), "the requester's "+kind+" memory")
		sameBytes(t, s.remote[i].model, s.remote[i].mr.Bytes(), "the responder's "+kind+" memory")
	}
}

func (s stream) postReceives(t *testing.T, batch []step) {
	for _, step := range batch {
		if consumesReceive(step.request.Op) {
			_, err := s.b.PostRecv(step.receive)
			require.NoError(t, err)
		}
	}
}

func (s stream) postRequests(t *testing.T, batch []step) {
	var wrs []verbs.SendWR
	for _, step := range batch {
		wrs = append(wrs, step.request)
	}
	post(t, s.a, wrs...)
	for _, wr := range wrs {
		clear(wr.Inline) // the post has copied it
	}
}

// complete checks the next completion, and returns how many steps that ends.
func (s stream) complete(t *testing.T, outstanding []step) int {
	i := slices.IndexFunc(outstanding, func(s step) bool { return s.request.Flags&verbs.Unsignaled == 0 })
	want, wc := outstanding[i], await(t, s.a.SendCQ())
	require.NoError(t, wc.Err(), "request %d: %v", wc.ID, s.a.Err())
	require.Equal(t, want.request.ID, wc.ID)
	require.Equal(t, want.request.Op.Completion(), wc.Op)
	if wc.Op == verbs.WCRead {
		require.EqualValues(t, want.size, wc.Len)
	}
	return i + 1
}

func TestRandomMixesMatchTheModel(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		for _, mtu := range []int{1024, 4096} {
			t.Run(fmt.Sprint("mtu=", mtu), func(t *testing.T) {
				d := newDuplex(t, options, mtu)
				for seed := range 6 * *mixRounds {
					d.play(t, seed, nil)
				}
			})
		}
	})
}

// fault is a harm to the network that lasts for so many requests.
type fault struct {
	name  string
	lasts int
	begin func(p *verbstest.Pair)
}

var lostRequests = fault{"lost requests", 30, func(p *verbstest.Pair) { p.B.DropNext(3) }}

var networkFaults = []fault{
	{"loss", 30, func(p *verbstest.Pair) { p.Drop(0.04) }},
	{"duplication", 30, func(p *verbstest.Pair) { p.Duplicate(0.2) }},
	{"reordering", 20, func(p *verbstest.Pair) { p.Delay(20*time.Microsecond, 20*time.Microsecond) }},
	lostRequests,
	{"lost responses", 30, func(p *verbstest.Pair) { p.A.DropNext(3) }},
	{"partition", 0, func(p *verbstest.Pair) {
		p.Partition()
		p.A.Context.Progress()
		p.B.Context.Progress()
	}},
}

// strike returns a function for play, which begins the fault and heals it in mid-flight.
func (f fault) strike(p *verbstest.Pair, seed uint64) func(posted int) {
	from := 10 + int(seed*7%40)
	begun, healed := false, false
	return func(posted int) {
		if !begun && posted >= from {
			f.begin(p)
			begun = true
		}
		if !healed && posted >= from+f.lasts {
			p.Heal()
			healed = true
		}
	}
}

// briskRecovery is half the default timeout, which is still long enough for a busy machine.
var briskRecovery = verbs.WithACKTimeout(30 * time.Millisecond)

func TestRandomMixesMatchTheModelAcrossFaults(t *testing.T) {
	t.Parallel()
	onBothPaths(t, func(t *testing.T, options string) {
		for i, f := range networkFaults {
			t.Run(f.name, func(t *testing.T) {
				t.Parallel()
				for round := range *mixRounds {
					// A new connection, so that the fault finds it on the path under test.
					t.Run(fmt.Sprint("round=", round), func(t *testing.T) {
						d, seed := newDuplex(t, options, 4096, briskRecovery), 100+10*round+uint64(i)
						d.play(t, seed, f.strike(d.Pair, seed))
						d.play(t, seed+1000, nil)
					})
				}
			})
		}
	})
}

func TestBusyConnectionReturnsToSharedMemoryAfterAFault(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has the shared-memory path")
	}
	t.Parallel()
	d := newDuplex(t, "path=auto", 4096, briskRecovery)
	seed := uint64(0)
	play := func(meanwhile func(int)) {
		d.play(t, seed, meanwhile)
		seed++
	}
	for range *mixRounds {
		play(lostRequests.strike(d.Pair, seed))
		require.Positive(t, counter(d.B.Context, "drop_injected"), "the fault had no effect")
		atA, atB := framesOf(d.A.Context), framesOf(d.B.Context)
		healedA, healedB := atA(), atB()
		repeatUntil(t, "both directions use shared memory again", func() bool {
			play(nil)
			return atA() > healedA && atB() > healedB
		})
		play(nil)
	}
	play(lostRequests.strike(d.Pair, seed))
}
