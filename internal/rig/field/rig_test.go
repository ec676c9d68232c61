//go:build lab && linux

package field_test

import (
	"context"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/internal/rig/netns"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

func TestMain(m *testing.M) { netns.Main(m, netns.Roles{"echo": serveEcho, "client": echoThrough}) }

// must is for calls that only set a scene.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// patience ends a wait that a fault would make endless. It is shorter than the
// silence that a QP sits out by default.
func patience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	t.Cleanup(cancel)
	return ctx
}

// onBothVersions runs a test for IPv4 and for IPv6.
func onBothVersions(t *testing.T, test func(t *testing.T, addrOf func(*netns.Host) netip.Addr)) {
	t.Run("IPv4", func(t *testing.T) { test(t, func(h *netns.Host) netip.Addr { return h.IPv4 }) })
	t.Run("IPv6", func(t *testing.T) { test(t, func(h *netns.Host) netip.Addr { return h.IPv6 }) })
}

// end is a device on a host, with one of each object.
type end struct {
	t    *testing.T
	host *netns.Host
	dev  *registry.Device
	hca  *verbs.Context
	mr   *verbs.MR
	cq   *verbs.CQ
	qp   *verbs.QP
}

func newEnd(t *testing.T, h *netns.Host, addr netip.Addr, options string) *end {
	e := &end{t: t, host: h}
	h.Do(func() {
		e.dev = must(registry.Open(t.Context(), "rxe:path=udp,addr="+addr.String()+options))
		t.Cleanup(func() { assert.NoError(t, e.dev.Close()) })
		e.hca = e.open()
		pd := must(e.hca.AllocPD())
		e.mr = must(pd.Alloc(1<<16, verbs.LocalWrite|verbs.RemoteAccess))
		e.cq = must(e.hca.CreateCQ(verbs.CQConfig{}))
		e.qp = must(pd.CreateQP(verbs.QPConfig{SendCQ: e.cq}))
	})
	return e
}

func (e *end) open() *verbs.Context {
	hca := must(verbs.Open(e.dev))
	e.t.Cleanup(func() { assert.NoError(e.t, hca.Close()) })
	return hca
}

func connect(a, b *end, options ...verbs.ConnectOption) {
	a.host.Do(func() { require.NoError(a.t, a.qp.Connect(b.qp.Endpoint(), options...)) })
	b.host.Do(func() { require.NoError(b.t, b.qp.Connect(a.qp.Endpoint(), options...)) })
}

// post starts a request for all of the peer's region.
func (e *end) post(op verbs.Opcode, peer *end) {
	e.host.Do(func() {
		must(e.qp.PostSend(verbs.SendWR{Op: op, SGL: []verbs.SGE{e.mr.SGE()}, Remote: peer.mr.Remote()}))
	})
}

// outcome waits for a request, and returns the QP's error if it failed.
func (e *end) outcome() error {
	e.t.Helper()
	var wcs [1]verbs.WC
	_, err := e.cq.Wait(patience(e.t), wcs[:])
	require.NoError(e.t, err)
	if wcs[0].Err() != nil {
		return e.qp.Err()
	}
	return nil
}
