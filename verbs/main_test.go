package verbs_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

const everyRight = verbs.LocalWrite | verbs.RemoteAccess | verbs.WindowBind

// must is for calls that only set a scene.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

// refused checks both the sentinel and the words of an error.
func refused(t *testing.T, err, sentinel error, text string) {
	t.Helper()
	assert.ErrorIs(t, err, sentinel, text)
	assert.ErrorContains(t, err, text)
}

// patience ends a wait that a fault would make endless.
func patience(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	t.Cleanup(cancel)
	return ctx
}

// A disguise makes the userspace device behave as another does.
type disguise func(*driver.Table)

// edited offers a changed copy of a device's verbs table. Unlike a filter's, it
// can lack calls.
func edited(t testing.TB, dev iface.Provider, disguises ...disguise) iface.Provider {
	ref := must(iface.Query(dev, driver.Def, iface.V(1, 0)))
	table := *ref.Table
	for _, change := range disguises {
		change(&table)
	}
	set := iface.NewSet(ref.Release, driver.Def.Offer(ref.Version, &table))
	t.Cleanup(func() { assert.NoError(t, set.Close()) })
	return set
}

func withDevice(change func(*verbs.DeviceAttr)) disguise {
	return func(table *driver.Table) {
		inner := table.QueryDevice
		table.QueryDevice = func(hca driver.Handle) (verbs.DeviceAttr, error) {
			attr, err := inner(hca)
			change(&attr)
			return attr, err
		}
	}
}

// likeHardware takes away the calls that only the userspace device has.
func likeHardware(table *driver.Table) {
	table.DrainQP, table.QueryFailure, table.Progress = nil, nil, nil
}

// host is a device with what a QP needs.
type host struct {
	t   testing.TB
	hca *verbs.Context
	pd  *verbs.PD
	mr  *verbs.MR
	cq  *verbs.CQ
}

func newHost(t testing.TB, disguises ...disguise) *host {
	dev := must(registry.Open(t.Context(), "rxe:"))
	defer dev.Close()
	return hostOn(t, edited(t, dev, disguises...))
}

func hostOn(t testing.TB, dev iface.Provider) *host {
	h := &host{t: t, hca: must(verbs.Open(dev))}
	t.Cleanup(func() { assert.NoError(t, h.hca.Close()) })
	h.pd = must(h.hca.AllocPD())
	h.mr = must(h.pd.Alloc(4096, everyRight))
	h.cq = must(h.hca.CreateCQ(verbs.CQConfig{}))
	return h
}

func (h *host) qp(config verbs.QPConfig) *verbs.QP {
	if config.SendCQ == nil {
		config.SendCQ = h.cq
	}
	return must(h.pd.CreateQP(config))
}

func (h *host) pair(config verbs.QPConfig) (a, b *verbs.QP) {
	a, b = h.qp(config), h.qp(config)
	h.connect(a, b)
	return a, b
}

func (h *host) connect(a, b *verbs.QP) {
	require.NoError(h.t, errors.Join(a.Connect(b.Endpoint()), b.Connect(a.Endpoint())))
}

func (h *host) sgl(length int) []verbs.SGE { return []verbs.SGE{h.mr.Slice(0, length)} }

func (h *host) next() verbs.WC {
	var wcs [1]verbs.WC
	must(h.cq.Wait(patience(h.t), wcs[:]))
	return wcs[0]
}

func (h *host) polled() []verbs.WC {
	wcs := make([]verbs.WC, 512)
	return wcs[:must(h.cq.Poll(wcs))]
}

func (h *host) awaitEvent(want verbs.EventType) verbs.Event {
	for {
		if ev := must(h.hca.NextEvent(patience(h.t))); ev.Type == want {
			return ev
		}
	}
}

func move(t testing.TB, qp *verbs.QP, to verbs.QPState) {
	t.Helper()
	require.NoError(t, qp.Modify(verbs.QPAttr{State: to}, verbs.AttrState))
}
