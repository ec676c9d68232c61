package rxe_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/verbstest"
)

// All of the device's work is done in rounds, and nothing else wakes a goroutine.
func TestIdleDeviceDoesNothing(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		p := verbstest.Config{Options: options}.NewPair(t)
		for range 100 {
			exchange(t, p)
		}
		rounds := func() uint64 {
			return counter(p.A.Context, "progress_rounds") + counter(p.B.Context, "progress_rounds")
		}
		require.Eventually(t, func() bool {
			before := rounds()
			time.Sleep(200 * time.Millisecond) // longer than any period of a timer
			return rounds() == before
		}, 30*time.Second, time.Millisecond)
	})
}

// The peer allows a try every 10 µs. A slow machine only does less in the time.
func TestEndlessRNRSlowsDownAndCloses(t *testing.T) {
	const tryInterval = 32 * time.Millisecond
	// Each end lingers for some hundred rounds after a packet. To spin until the
	// next try would take tens of thousands.
	const roundsPerTry = 4000
	onBothPaths(t, func(t *testing.T, options string) {
		p := verbstest.Config{Options: options, Connect: []verbs.ConnectOption{verbs.WithRNRRetries(7), verbs.WithRNRDelay(10 * time.Microsecond)}}.NewPair(t)
		post(t, p.A.QP, verbs.SendWR{Op: verbs.OpSend})
		awaitCounter(t, p.A.Context, "rnr_naks_received", 45)
		work := func() (tries, rounds uint64) {
			return counter(p.A.Context, "rnr_naks_received"), counter(p.A.Context, "progress_rounds") + counter(p.B.Context, "progress_rounds")
		}
		start := time.Now()
		triesBefore, roundsBefore := work()
		awaitCounter(t, p.A.Context, "rnr_naks_received", triesBefore+6)
		tries, rounds := work()
		allowed := 2 + uint64(time.Since(start)/tryInterval)
		assert.LessOrEqual(t, tries-triesBefore, allowed, "tries")
		assert.LessOrEqual(t, rounds-roundsBefore, allowed*roundsPerTry, "rounds of work")
		require.NoError(t, p.A.QP.Err())
		require.NoError(t, p.A.QP.Close())
	})
}

func TestTrafficDoesNotAllocate(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		a, b := newHost(t, options, 1<<20), newHost(t, options, 1<<20)
		qa, qb := a.newQP(verbs.QPConfig{}), b.newQP(verbs.QPConfig{})
		connect(t, qa, qb)
		for _, size := range []int{8, 100_000} {
			round := func() {
				must(qb.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{b.mr.SGE()}}))
				sgl, remote := []verbs.SGE{a.mr.Slice(0, size)}, b.mr.Remote()
				must(qa.PostSend(
					verbs.SendWR{Op: verbs.OpSend, SGL: sgl}, verbs.SendWR{Op: verbs.OpWrite, SGL: sgl, Remote: remote},
					verbs.SendWR{Op: verbs.OpRead, SGL: sgl, Remote: remote},
					verbs.SendWR{Op: verbs.OpFetchAdd, SGL: []verbs.SGE{a.mr.Slice(0, 8)}, Remote: remote}))
				var wcs [8]verbs.WC
				for n := 0; n < 5; runtime.Gosched() {
					n += must(a.cq.Poll(wcs[n:]))
					n += must(b.cq.Poll(wcs[n:]))
				}
			}
			for range 20 {
				round()
			}
			assert.Zero(t, testing.AllocsPerRun(100, round), "%d bytes", size)
			require.NoError(t, qa.Err())
		}
	})
}

func TestShortSendsAndEmptyPollsDoNotAllocate(t *testing.T) {
	forEverySharedCQ(t, func(t *testing.T, cq *sharedCQ) {
		from, to := cq.guest.a, cq.guest.b
		send := verbs.SendWR{Op: verbs.OpSend, Inline: make([]byte, 8)}
		mr := must(to.PD().Alloc(8, verbs.LocalWrite))
		receive := verbs.RecvWR{SGL: sgl(mr, 0, 8)}
		var wcs [2]verbs.WC
		round := func() {
			must(to.PostRecv(receive))
			must(from.PostSend(send))
			for n := 0; n < 2; runtime.Gosched() {
				n += must(to.RecvCQ().Poll(wcs[n:]))
				n += must(from.SendCQ().Poll(wcs[n:]))
			}
			must(cq.Poll(wcs[:]))
			to.Context().Progress()
		}
		for range 20 {
			round()
		}
		assert.Zero(t, testing.AllocsPerRun(100, round))
		require.NoError(t, from.Err())
	})
}

// connectMany connects pairs of QPs of one device, with queues of 16 entries.
func connectMany(h *host, qps int) (list []*verbs.QP) {
	for range qps / 2 {
		a, b := h.newQP(verbs.QPConfig{SendDepth: 16, RecvDepth: 16}), h.newQP(verbs.QPConfig{SendDepth: 16, RecvDepth: 16})
		connect(h.t, a, b)
		list = append(list, a, b)
	}
	return list
}

func heapInUse() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapInuse)
}

func TestTenThousandQPs(t *testing.T) {
	const count = 10_000
	h := newHost(t, "", 4096)
	before := heapInUse()
	qps := connectMany(h, count)
	for i := 0; i < count; i += 2 {
		must(qps[i+1].PostRecv(verbs.RecvWR{}))
		must(qps[i].PostSend(verbs.SendWR{Op: verbs.OpSend}))
		succeeded(t, h.next())
		succeeded(t, h.next())
	}
	each := (heapInUse() - before) / count
	t.Logf("%d bytes for each QP", each)
	assert.Less(t, each, 16<<10)
	runtime.KeepAlive(qps)
}

func TestLimitsAreRefusedByName(t *testing.T) {
	h := newHost(t, "", 4096)
	attr := must(h.QueryDevice())
	for field, config := range map[string]verbs.QPConfig{
		"SendDepth": {SendDepth: attr.MaxQPDepth + 1}, "RecvSGE": {RecvSGE: attr.MaxSGE + 1}, "inline size": {Inline: attr.MaxInline + 1},
	} {
		config.SendCQ = h.cq
		_, err := h.pd.CreateQP(config)
		require.ErrorIs(t, err, verbs.ErrLimit)
		assert.ErrorContains(t, err, field)
	}
	config := verbs.SRQConfig{Depth: 1, MaxSGE: 1}
	for range attr.MaxSRQ - 1 {
		must(h.pd.CreateSRQ(config))
	}
	last := must(h.pd.CreateSRQ(config))
	_, err := h.pd.CreateSRQ(config)
	require.ErrorIs(t, err, verbs.ErrLimit)
	require.ErrorContains(t, err, fmt.Sprintf("allows %d SRQs", attr.MaxSRQ))
	require.NoError(t, last.Close())
	must(h.pd.CreateSRQ(config))
}

func BenchmarkEmptyPoll(b *testing.B) {
	for _, qps := range []int{2, 10_000} {
		b.Run(fmt.Sprintf("qps=%d", qps), func(b *testing.B) {
			h := newHost(b, "", 4096)
			connectMany(h, qps)
			var wcs [16]verbs.WC
			for b.Loop() {
				must(h.cq.Poll(wcs[:]))
			}
		})
	}
}

// BenchmarkSend has one goroutine play both ends, so it shows the processor's
// work for a message and nothing of the wait for it.
func BenchmarkSend(b *testing.B) {
	for _, options := range []string{"path=udp", "path=auto"} {
		for _, batch := range []int{1, 64} {
			b.Run(fmt.Sprintf("%s/batch=%d", options, batch), func(b *testing.B) {
				from, to := newHost(b, options, 4096), newHost(b, options, 4096)
				sender, receiver := from.newQP(verbs.QPConfig{}), to.newQP(verbs.QPConfig{})
				connect(b, sender, receiver)
				sends, receives, wcs := make([]verbs.SendWR, batch), make([]verbs.RecvWR, batch), make([]verbs.WC, batch)
				for i := range batch {
					sends[i] = verbs.SendWR{Op: verbs.OpSend, Flags: verbs.Unsignaled, Inline: make([]byte, 8)}
					receives[i].SGL = []verbs.SGE{to.mr.Slice(0, 8)}
				}
				sends[batch-1].Flags = 0
				b.ReportAllocs()
				for b.Loop() {
					must(receiver.PostRecv(receives...))
					must(sender.PostSend(sends...))
					for n := 0; n < batch; {
						n += must(to.cq.Poll(wcs))
					}
					for must(from.cq.Poll(wcs)) == 0 {
					}
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*batch), "ns/message")
			})
		}
	}
}

// BenchmarkWrite compares memory that the shared-memory path copies once with memory
// that it copies twice. One goroutine plays both ends, as in BenchmarkSend.
func BenchmarkWrite(b *testing.B) {
	const size, depth = 64 << 10, 16
	for _, memory := range []string{"Alloc", "Register"} {
		b.Run(memory, func(b *testing.B) {
			from, to := newHost(b, "", size), newHost(b, "", size)
			sender := from.newQP(verbs.QPConfig{})
			connect(b, sender, to.newQP(verbs.QPConfig{}))
			source := from.mr
			if memory == "Register" {
				source = must(from.pd.Register(from.mr.Bytes(), 0))
			}
			writes, wcs := make([]verbs.SendWR, depth), make([]verbs.WC, depth)
			for i := range writes {
				writes[i] = verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{source.SGE()}, Remote: to.mr.Remote()}
			}
			b.SetBytes(size * depth)
			b.ReportAllocs()
			for b.Loop() {
				must(sender.PostSend(writes...))
				for n := 0; n < depth; {
					n += must(from.cq.Poll(wcs))
				}
			}
		})
	}
}
