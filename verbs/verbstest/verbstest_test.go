package verbstest_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/verbstest"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

func onBothPaths(t *testing.T, test func(*testing.T, verbstest.Config)) {
	for _, path := range []string{"path=udp", "path=auto"} {
		t.Run(path, func(t *testing.T) { test(t, verbstest.Config{Seed: 1, Options: path}) })
	}
}

func write(t *testing.T, p *verbstest.Pair, size int) {
	_, err := p.A.QP.PostSend(verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{p.A.MR.Slice(0, size)}, Remote: p.B.MR.Remote()})
	require.NoError(t, err)
}

func counter(t *testing.T, e *verbstest.End, name string) uint64 {
	counters, err := e.Context.QueryCounters(1)
	require.NoError(t, err)
	require.Contains(t, counters, name)
	return counters[name]
}

func TestDataSurvivesABadNetwork(t *testing.T) {
	onBothPaths(t, func(t *testing.T, config verbstest.Config) {
		p := config.NewPair(t)
		p.Drop(0.05)
		p.Duplicate(0.1)
		p.Delay(0, 100*time.Microsecond)
		const size = 200_000
		// Over shared memory a write is a packet or two, so 20 may all be spared.
		suffered := func() bool {
			return counter(t, p.B, "drop_injected") > 0 && counter(t, p.B, "duplicate_requests") > 0 &&
				counter(t, p.A, "retransmits") > 0
		}
		for round := 0; round < 20 || round < 1000 && !suffered(); round++ {
			want := bytes.Repeat([]byte{byte(round), 1, 2, 3}, size/4)
			copy(p.A.MR.Bytes(), want)
			write(t, p, size)
			require.Equal(t, verbs.StatusSuccess, p.A.Next().Status)
			require.True(t, bytes.Equal(want, p.B.MR.Bytes()[:size]))
		}
		assert.NotZero(t, counter(t, p.B, "drop_injected"))
		assert.NotZero(t, counter(t, p.B, "duplicate_requests"))
		assert.NotZero(t, counter(t, p.A, "retransmits"))
	})
}

func TestDelayHoldsBothDirections(t *testing.T) {
	onBothPaths(t, func(t *testing.T, config verbstest.Config) {
		p := config.NewPair(t)
		p.Delay(20*time.Millisecond, 0)
		start := time.Now()
		write(t, p, 8)
		require.Equal(t, verbs.StatusSuccess, p.A.Next().Status)
		assert.GreaterOrEqual(t, time.Since(start), 40*time.Millisecond)
	})
}

func TestPartition(t *testing.T) {
	onBothPaths(t, func(t *testing.T, config verbstest.Config) {
		p := config.NewPair(t)
		p.Partition()
		write(t, p, 8)
		require.Eventually(t, func() bool { return counter(t, p.B, "drop_injected") > 0 }, 10*time.Second, time.Millisecond)
		p.Heal()
		require.Equal(t, verbs.StatusSuccess, p.A.Next().Status, "a short partition is ridden out")

		config.Connect = []verbs.ConnectOption{verbs.WithACKTimeout(time.Millisecond)}
		p = config.NewPair(t)
		p.Partition()
		write(t, p, 8)
		require.Equal(t, verbs.StatusRetryExceeded, p.A.Next().Status)
	})
}

func TestKilledPeer(t *testing.T) {
	onBothPaths(t, func(t *testing.T, config verbstest.Config) {
		config.Connect = []verbs.ConnectOption{verbs.WithACKTimeout(time.Millisecond)}
		p := config.NewPair(t)
		p.B.Kill()
		write(t, p, 8)
		assert.Equal(t, verbs.StatusRetryExceeded, p.A.Next().Status)
		_, err := p.B.QP.Query()
		assert.ErrorIs(t, err, verbs.ErrClosed)
	})
}

func TestRemovedDeviceWakesWaitersAndFailsCalls(t *testing.T) {
	p := verbstest.NewPair(t)
	woken := make(chan error, 2)
	go func() { _, err := p.A.CQ.Wait(t.Context(), make([]verbs.WC, 1)); woken <- err }()
	go func() { _, err := p.A.Context.NextEvent(t.Context()); woken <- err }()
	p.A.Remove()
	assert.ErrorIs(t, <-woken, verbs.ErrRemoved)
	assert.ErrorIs(t, <-woken, verbs.ErrRemoved)
	_, err := p.A.QP.PostSend(verbs.SendWR{Op: verbs.OpSend})
	assert.ErrorIs(t, err, verbs.ErrRemoved)
	_, err = p.A.Context.AllocPD()
	assert.ErrorIs(t, err, verbs.ErrRemoved)
	_, err = verbs.Open(p.A.Device)
	assert.ErrorIs(t, err, verbs.ErrRemoved)
	assert.ErrorIs(t, p.A.QP.Err(), verbs.ErrRemoved)
	assert.NoError(t, p.A.Context.Close())
}

func TestFailNextFailsOneCall(t *testing.T) {
	p, boom := verbstest.NewPair(t), errors.New("boom")
	for name, call := range map[string]func() error{
		"RegisterMR": func() error { _, err := p.A.PD.Alloc(1, 0); return err },
		"CreateQP":   func() error { _, err := p.A.PD.CreateQP(verbs.QPConfig{SendCQ: p.A.CQ}); return err },
		"PostSend":   func() error { _, err := p.A.QP.PostSend(verbs.SendWR{Op: verbs.OpWrite}); return err },
		"PostRecv":   func() error { _, err := p.A.QP.PostRecv(verbs.RecvWR{}); return err },
		"Poll":       func() error { _, err := p.A.CQ.Poll(make([]verbs.WC, 1)); return err },
	} {
		p.A.FailNext(name, boom)
		assert.ErrorIs(t, call(), boom, name)
		assert.NoError(t, call(), name)
	}
}

func TestOnlyOneEndWritesTheCapture(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pair.pcap")
	p := verbstest.Config{Options: "mtu=1024, pcap=" + file}.NewPair(t)
	copy(p.A.MR.Bytes(), "payload!")
	write(t, p, 8)
	require.NoError(t, p.A.Next().Err())
	captured, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Contains(t, string(captured), "payload!")
	counters, err := p.B.Context.QueryCounters(1)
	require.NoError(t, err)
	assert.NotContains(t, counters, "pcap_errors")
}
