package rxe_test

import (
	"context"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/verbstest"
)

func TestMain(m *testing.M) {
	if options, ok := os.LookupEnv(peerVariable); ok {
		servePeer(options)
	}
	if _, ok := os.LookupEnv(actorVariable); ok {
		serveActor()
	}
	leakcheck.Main(m)
}

const everyRight = verbs.LocalWrite | verbs.RemoteAccess

// onBothPaths runs a test over UDP and over shared memory.
func onBothPaths(t *testing.T, test func(t *testing.T, options string)) {
	for _, options := range []string{"path=udp", "path=auto"} {
		t.Run(options, func(t *testing.T) { test(t, options) })
	}
}

// host is a device with a PD, a CQ and a region.
type host struct {
	*verbs.Context
	t  testing.TB
	pd *verbs.PD
	cq *verbs.CQ
	mr *verbs.MR
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newHost(t testing.TB, options string, size int) *host {
	t.Helper()
	dev, err := registry.Open(t.Context(), "rxe:"+options)
	require.NoError(t, err)
	h := &host{Context: must(verbs.Open(dev)), t: t}
	t.Cleanup(func() {
		require.NoError(t, h.Close())
		require.NoError(t, dev.Close())
	})
	h.pd, h.cq = must(h.AllocPD()), must(h.CreateCQ(verbs.CQConfig{Depth: 4096}))
	h.mr = must(h.pd.Alloc(size, everyRight))
	return h
}

func (h *host) newQP(config verbs.QPConfig) *verbs.QP {
	config.SendCQ = h.cq
	return must(h.pd.CreateQP(config))
}

func connect(t testing.TB, a, b *verbs.QP, options ...verbs.ConnectOption) {
	t.Helper()
	require.NoError(t, a.Connect(b.Endpoint(), options...))
	require.NoError(t, b.Connect(a.Endpoint(), options...))
}

func (h *host) next() verbs.WC {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(h.t.Context(), time.Minute)
	defer cancel()
	var wcs [1]verbs.WC
	_, err := h.cq.Wait(ctx, wcs[:])
	require.NoError(h.t, err)
	return wcs[0]
}

func succeeded(t testing.TB, wc verbs.WC) verbs.WC {
	t.Helper()
	require.NoError(t, wc.Err(), "request %d", wc.ID)
	return wc
}

func post(t testing.TB, qp *verbs.QP, wrs ...verbs.SendWR) {
	t.Helper()
	_, err := qp.PostSend(wrs...)
	require.NoError(t, err)
}

func expect(t testing.TB, qp *verbs.QP, sgl ...verbs.SGE) {
	t.Helper()
	_, err := qp.PostRecv(verbs.RecvWR{SGL: sgl})
	require.NoError(t, err)
}

// exchange sends one short message from A to B.
func exchange(t testing.TB, p *verbstest.Pair) {
	t.Helper()
	expect(t, p.B.QP, p.B.MR.Slice(0, 8))
	post(t, p.A.QP, verbs.SendWR{Op: verbs.OpSend, Inline: []byte("verbena!")})
	succeeded(t, p.B.Next())
	succeeded(t, p.A.Next())
	require.Equal(t, "verbena!", string(p.B.MR.Bytes()[:8]))
}

func counter(hca *verbs.Context, name string) uint64 {
	value, ok := must(hca.QueryCounters(1))[name]
	if !ok {
		panic("there is no counter " + name)
	}
	return value
}

// awaitCounter waits until a counter is at least want.
func awaitCounter(t testing.TB, hca *verbs.Context, name string, want uint64) {
	t.Helper()
	require.Eventually(t, func() bool { return counter(hca, name) >= want }, time.Minute, time.Millisecond, "%s reaches %d", name, want)
}

func scramble(b []byte, seed byte) []byte {
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}
