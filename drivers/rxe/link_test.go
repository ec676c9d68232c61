package rxe_test

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
)

// waitLimit ends a wait for something that will never happen. It is far more
// than anything takes, even on a busy machine.
const waitLimit = 30 * time.Second

func limited(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	t.Cleanup(cancel)
	return ctx
}

// repeatUntil calls step, on the test's own goroutine, until it reports true.
func repeatUntil(t testing.TB, what string, step func() bool) {
	t.Helper()
	for start := time.Now(); !step(); runtime.Gosched() {
		if time.Since(start) > waitLimit {
			require.FailNow(t, "gave up waiting until "+what)
		}
	}
}

// await returns a CQ's next completion.
func await(t testing.TB, cq *verbs.CQ) verbs.WC {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	defer cancel()
	var wcs [1]verbs.WC
	_, err := cq.Wait(ctx, wcs[:])
	require.NoError(t, err, "no completion on %v", cq)
	return wcs[0]
}

// pollFor is await for a CQ that must not be armed.
func pollFor(t testing.TB, cq *verbs.CQ) verbs.WC {
	t.Helper()
	var wcs [1]verbs.WC
	repeatUntil(t, cq.String()+" has a completion", func() bool {
		n, err := cq.Poll(wcs[:])
		require.NoError(t, err)
		return n == 1
	})
	return wcs[0]
}

// pollAll returns the completions that a CQ has now.
func pollAll(cq *verbs.CQ) (all []verbs.WC) {
	var wcs [16]verbs.WC
	for {
		n := must(cq.Poll(wcs[:]))
		if n == 0 {
			return all
		}
		all = append(all, wcs[:n]...)
	}
}

// concurrently runs n subtests, each on its own goroutine, whatever -parallel says.
func concurrently(t *testing.T, n int, test func(t *testing.T, i int)) {
	var running sync.WaitGroup
	for i := range n {
		running.Go(func() {
			t.Run(strconv.Itoa(i), func(t *testing.T) { test(t, i) })
		})
	}
	running.Wait()
}

// sameBytes names the first difference, where Equal would print megabytes.
func sameBytes(t testing.TB, want, got []byte, what string) {
	t.Helper()
	if string(want) == string(got) {
		return
	}
	require.Equal(t, len(want), len(got), "the length of %s", what)
	for i := range want {
		if want[i] != got[i] {
			require.FailNow(t, "wrong bytes in "+what, "byte %d of %d is %#x, want %#x", i, len(want), got[i], want[i])
		}
	}
}

func (h *host) newCQ(depth int) *verbs.CQ {
	return must(h.CreateCQ(verbs.CQConfig{Depth: depth}))
}

// loneQP returns a QP that has a CQ of its own, unless config names one.
func (h *host) loneQP(config verbs.QPConfig) *verbs.QP {
	if config.SendCQ == nil {
		config.SendCQ = h.newCQ(512)
	}
	return must(h.pd.CreateQP(config))
}

func moveTo(t testing.TB, qp *verbs.QP, state verbs.QPState) {
	t.Helper()
	require.NoError(t, qp.Modify(verbs.QPAttr{State: state}, verbs.AttrState))
}

func sharesMemory(options string) bool {
	return runtime.GOOS == "linux" && !strings.Contains(options, "path=udp")
}

// link is two QPs, of which a sends to b.
type link struct {
	a, b *verbs.QP
	ah   *verbs.AH // of a UD link
}

// newLink returns a link whose QPs are on the path that the options ask for.
func newLink(t testing.TB, options string, a, b *host, config verbs.QPConfig) link {
	t.Helper()
	return join(t, options, a.loneQP(config), b.loneQP(config))
}

// join is newLink for QPs that exist.
func join(t testing.TB, options string, a, b *verbs.QP, with ...verbs.ConnectOption) link {
	t.Helper()
	l := link{a: a, b: b}
	if a.Type() == verbs.UD {
		l.ah = must(a.PD().CreateAH(a.PathTo(b.Endpoint())))
		return l
	}
	connect(t, a, b, with...)
	if a.Type() == verbs.RC && sharesMemory(options) {
		awaitSharedMemory(t, a, framesOf(b.Context()))
		awaitSharedMemory(t, b, framesOf(a.Context()))
	}
	return l
}

// post posts requests on a, and gives those of a UD link their destination.
func (l link) post(t testing.TB, wrs ...verbs.SendWR) {
	t.Helper()
	for i := range wrs {
		wrs[i] = l.addressed(wrs[i])
	}
	post(t, l.a, wrs...)
}

func (l link) addressed(wr verbs.SendWR) verbs.SendWR {
	if l.ah != nil {
		wr.AH = l.ah
		wr.RemoteQPN = l.b.Num()
		wr.QKey = verbs.DefaultQKey
	}
	return wr
}

func framesOf(hca *verbs.Context) func() uint64 {
	return func() uint64 { return counter(hca, "shm_frames_received") }
}

// awaitSharedMemory sends empty writes until the peer's count of frames rises.
// Connect does not wait for the peer, so a QP's first requests may be packets.
func awaitSharedMemory(t testing.TB, qp *verbs.QP, frames func() uint64) {
	t.Helper()
	before := frames()
	repeatUntil(t, qp.String()+" uses shared memory", func() bool {
		post(t, qp, verbs.SendWR{Op: verbs.OpWrite})
		succeeded(t, pollFor(t, qp.SendCQ()))
		return frames() > before
	})
}

func sgl(mr *verbs.MR, offset, length int) []verbs.SGE {
	return []verbs.SGE{mr.Slice(offset, length)}
}

func consumesReceive(op verbs.Opcode) bool {
	return op == verbs.OpSend || op == verbs.OpSendImm || op == verbs.OpSendInv || op == verbs.OpWriteImm
}
