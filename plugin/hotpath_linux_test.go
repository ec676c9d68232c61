package plugin_test

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/plugin"
	"github.com/verbena/verbena/verbs"
)

// spin polls until it has that many completions.
func (l *loop) spin(count int) error {
	var wcs [16]verbs.WC
	for count > 0 {
		n, err := l.cq.Poll(wcs[:min(count, len(wcs))])
		for i := 0; i < n && err == nil; i++ {
			err = wcs[i].Err()
		}
		if count -= n; err != nil {
			return err
		}
	}
	return nil
}

func (l *loop) send() error {
	if err := l.post(); err != nil {
		return err
	}
	return l.spin(2)
}

func TestPostAndPollMakeNoCallAndNoAllocation(t *testing.T) {
	l := newLoop(t, loadRXE(t).open(t, "plugin:"), verbs.QPConfig{})
	calls := probe(t, l.dev).Calls
	require.NoError(t, l.send())
	before := must(calls())(t)
	// Other goroutines allocate too, but not in every round. The pause lets the
	// plugin fall asleep, so that waking it counts.
	fewest := ^uint64(0)
	var start, end runtime.MemStats
	for round := 0; round < 50 && fewest > 0; round++ {
		time.Sleep(2 * time.Millisecond)
		runtime.ReadMemStats(&start)
		for range 20 {
			if err := l.send(); err != nil {
				t.Fatal(err)
			}
		}
		runtime.ReadMemStats(&end)
		fewest = min(fewest, end.Mallocs-start.Mallocs)
	}
	assert.Zero(t, fewest)
	// The context's one wait for events may have arrived late.
	assert.LessOrEqual(t, must(calls())(t)-before, int64(2))
}

// runs returns how often the threads of a process have been given a processor,
// and whether one is running now.
func runs(pid int) (text string) {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/status", pid, thread.Name()))
		for line := range strings.Lines(string(status)) {
			if strings.HasPrefix(line, "State:") || strings.Contains(line, "ctxt_switches") {
				text += line
			}
		}
	}
	return text
}

func TestWaitingCostsNoCPU(t *testing.T) {
	t.Parallel()
	host := loadRXE(t)
	l, ctx := newLoop(t, host.open(t, "plugin:"), verbs.QPConfig{}), deadline(t)
	require.NoError(t, l.exchange(ctx))
	woken := make(chan error)
	go func() { woken <- errorOf(l.cq.Wait(ctx, make([]verbs.WC, 1))) }()
	require.Eventually(t, func() bool {
		before := runs(host.pid())
		time.Sleep(200 * time.Millisecond)
		return before != "" && before == runs(host.pid()) && !strings.Contains(before, "running")
	}, patience/2, time.Millisecond, "no thread of the plugin wakes for a while")
	require.NoError(t, l.post())
	assert.NoError(t, <-woken)
}

// The completion has left the plugin's driver by then, so the bridge has to notify.
func TestArmingNotifiesOnceOfACompletionInTheRing(t *testing.T) {
	l := newLoop(t, loadRXE(t).open(t, "plugin:"), verbs.QPConfig{})
	require.NoError(t, l.a.Modify(verbs.QPAttr{State: verbs.StateError}, verbs.AttrState))
	must(l.a.PostRecv(verbs.RecvWR{ID: 1}, verbs.RecvWR{ID: 2}))(t)
	for ctx := deadline(t); must(l.cq.Poll(make([]verbs.WC, 1)))(t) == 0; {
		require.NoError(t, ctx.Err())
	}
	require.NoError(t, l.cq.Arm(false))
	require.NoError(t, l.cq.WaitNotification(deadline(t)))

	require.NoError(t, l.cq.Arm(false))
	soon, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, l.cq.WaitNotification(soon), context.DeadlineExceeded)
}

// A burst of more than the rings hold waits for the plugin, and loses nothing.
func TestBurstBeyondTheRings(t *testing.T) {
	const depth = 4000
	l := newLoop(t, loadRXE(t).open(t, "plugin:"), verbs.QPConfig{SendDepth: depth, Inline: 512})
	wrs := make([]verbs.SendWR, depth)
	for i := range wrs {
		wrs[i] = verbs.SendWR{ID: uint64(i), Op: verbs.OpWrite, Inline: make([]byte, 512), Remote: l.to.Remote()}
	}
	for rest, ctx := wrs, deadline(t); len(rest) > 0 && ctx.Err() == nil; {
		n, err := l.a.PostSend(rest...)
		if rest = rest[n:]; err != nil {
			require.ErrorIs(t, err, verbs.ErrQueueFull) // the plugin was off the processor for long
		}
	}
	assert.ErrorIs(t, errorOf(l.a.PostSend(wrs[0])), verbs.ErrQueueFull)
	wcs := make([]verbs.WC, depth)
	for done := 0; done < depth; {
		done += must(l.cq.Wait(deadline(t), wcs[done:]))(t)
	}
	for i, wc := range wcs {
		require.NoError(t, wc.Err())
		require.EqualValues(t, i, wc.ID)
	}
}

func (l *loop) next(t *testing.T, id uint64, status verbs.Status) {
	t.Helper()
	wcs := make([]verbs.WC, 1)
	must(l.cq.Wait(deadline(t), wcs))(t)
	assert.Equal(t, []any{id, status.String()}, []any{wcs[0].ID, wcs[0].Status.String()})
}

// The host has accepted a request before the driver sees it.
func TestRefusedRequestFails(t *testing.T) {
	host := load(t, plugin.Options{}, binary(t, "picky"))
	l := newLoop(t, host.open(t, "plugin:"), verbs.QPConfig{})
	write := verbs.SendWR{ID: 1, Op: verbs.OpWrite, SGL: []verbs.SGE{l.from.SGE()}, Remote: l.to.Remote()}
	must(l.a.PostSend(write, verbs.SendWR{ID: 2, Op: verbs.OpSendImm}, write))(t)
	l.next(t, 1, verbs.StatusSuccess)
	l.next(t, 2, verbs.StatusLocalQPOperation)
	l.next(t, 1, verbs.StatusFlushed)

	must(l.b.PostRecv(verbs.RecvWR{ID: 3}))(t)
	l.next(t, 3, verbs.StatusLocalQPOperation)
	assert.Equal(t, verbs.StateError, must(l.b.Query())(t).State)
}

// A QP that goes takes none of its SRQ's slots along.
func TestSRQOutlivesUnpolledCompletions(t *testing.T) {
	l := newLoop(t, loadRXE(t).open(t, "plugin:"), verbs.QPConfig{})
	srq := must(l.pd.CreateSRQ(verbs.SRQConfig{Depth: 1}))(t)
	shared := *l
	shared.cq = must(l.hca.CreateCQ(verbs.CQConfig{}))(t)
	for id := range uint64(3) {
		a := must(l.pd.CreateQP(verbs.QPConfig{SendCQ: l.cq}))(t)
		b := must(l.pd.CreateQP(verbs.QPConfig{SendCQ: shared.cq, SRQ: srq}))(t)
		require.NoError(t, a.Connect(b.Endpoint()))
		require.NoError(t, b.Connect(a.Endpoint()))
		must(srq.PostRecv(verbs.RecvWR{ID: id}))(t)
		must(a.PostSend(verbs.SendWR{ID: 9, Op: verbs.OpSend}))(t)
		l.next(t, 9, verbs.StatusSuccess)
		require.NoError(t, b.Close())
		shared.next(t, id, verbs.StatusSuccess)
	}
}
