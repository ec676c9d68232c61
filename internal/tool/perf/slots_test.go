package perf

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/tool/rendezvous"
	"github.com/verbena/verbena/verbs/driver"
)

// A ledger counts a client's posts, and holds it to an adapter's rule: a send
// slot is free only once its completion, or a later one, has been polled.
type ledger struct {
	queues                    map[uint32]*sendQueue // by QP number
	posts, requests, signaled int
}

type sendQueue struct {
	posted, freed int
	ends          []int // the value of posted at each signaled request that is in flight
}

func (l *ledger) wrapper() iface.Wrapper {
	l.queues = map[uint32]*sendQueue{}
	return driver.Def.Wrap(func(table *driver.Table) {
		createQP, createCQ := table.CreateQP, table.CreateCQ
		table.CreateQP = func(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
			qp, err := createQP(pd, config)
			q, post := new(sendQueue), qp.PostSend
			l.queues[qp.Num] = q
			qp.PostSend = func(wrs []driver.SendWR) (int, error) {
				if q.posted+len(wrs)-q.freed > config.Cap.SendDepth {
					return 0, driver.ErrQueueFull
				}
				l.notePost(q, wrs)
				return post(wrs)
			}
			return qp, err
		}
		table.CreateCQ = func(hca driver.Handle, config driver.CQConfig) (driver.CQ, error) {
			cq, err := createCQ(hca, config)
			poll := cq.Poll
			cq.Poll = func(wcs []driver.WC) (int, error) {
				n, err := poll(wcs)
				l.notePoll(wcs[:n])
				return n, err
			}
			return cq, err
		}
	})
}

func (l *ledger) notePost(q *sendQueue, wrs []driver.SendWR) {
	l.posts++
	for _, wr := range wrs {
		l.requests++
		q.posted++
		if wr.Flags&driver.FlagSignaled != 0 {
			l.signaled++
			q.ends = append(q.ends, q.posted)
		}
	}
}

func (l *ledger) notePoll(wcs []driver.WC) {
	for _, wc := range wcs {
		if q := l.queues[wc.QPN]; wc.Op != driver.WCRecv && len(q.ends) > 0 {
			q.freed = q.ends[0]
			q.ends = q.ends[1:]
		}
	}
}

func measureWithLedger(t *testing.T, c Config) (Result, *ledger) {
	t.Helper()
	l := new(ledger)
	conn, _ := startServer(t.Context(), t)
	client := NewClient(t.Context(), openHCA(t, l.wrapper()), conn, rendezvous.Source{})
	defer client.Close()
	r, err := client.Measure(c)
	require.NoError(t, err, "%+v", c)
	return r, l
}

func TestNoTestNeedsASlotBeforeItsCompletionIsPolled(t *testing.T) {
	for _, test := range Tests {
		measureWithLedger(t, Config{Test: test, Size: 8, Iterations: 600})
		if !test.IsLatency() {
			measureWithLedger(t, Config{Test: test, Size: 8, Iterations: 600, Depth: 20, Batch: 2, Signal: 4, QPs: 3, Verify: true})
		}
	}
}

func TestBatchAndSignalShapeThePosts(t *testing.T) {
	for _, c := range []struct{ batch, signal, perPost, perSignal int }{
		{0, 0, 64, 64},
		{1, 0, 1, 1},
		{8, 0, 8, 8},
		{1, 64, 1, 64},
		{4, 32, 4, 32},
		{0, 96, 48, 96},
	} {
		t.Run(fmt.Sprintf("batch=%d,signal=%d", c.batch, c.signal), func(t *testing.T) {
			r, l := measureWithLedger(t, Config{Test: SendRate, Size: 8, Iterations: 1000, Batch: c.batch, Signal: c.signal})
			assert.Equal(t, l.requests, l.posts*c.perPost)
			assert.Equal(t, l.requests, l.signaled*c.perSignal)
			assert.Equal(t, c.perPost, r.Batch)
			assert.Equal(t, c.perSignal, r.Signal)
		})
	}
}

func TestAStreamLastsItsDuration(t *testing.T) {
	const duration = 20 * time.Millisecond
	r, _ := measureWithLedger(t, Config{Test: SendRate, Size: 8, Duration: duration, Batch: 1})
	assert.GreaterOrEqual(t, r.Seconds, duration.Seconds())
}
