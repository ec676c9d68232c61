package filter_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/filter"
	"github.com/verbena/verbena/iface"
	mad "github.com/verbena/verbena/mad/driver"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/xrc"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// openFiltered opens the userspace device behind both filters.
func openFiltered(t *testing.T, logger *slog.Logger) (*verbs.Context, *filter.Counter) {
	dev := must(registry.Open(t.Context(), "rxe:"))
	defer dev.Close()
	counter := filter.Count(dev)
	hca := must(verbs.Open(filter.Trace(counter, logger)))
	t.Cleanup(func() { assert.NoError(t, hca.Close()) })
	return hca, counter
}

func TestTheHotPathOfVerbsIsCountedAndDoesNotAllocate(t *testing.T) {
	hca, counter := openFiltered(t, slog.New(slog.DiscardHandler))
	pd := must(hca.AllocPD())
	mr := must(pd.Alloc(64, verbs.LocalWrite))
	cq := must(hca.CreateCQ(verbs.CQConfig{}))
	qp := must(pd.CreateQP(verbs.QPConfig{SendCQ: cq}))
	require.NoError(t, qp.Connect(qp.Endpoint()))

	const runs = 200
	var wcs [2]verbs.WC
	assert.Zero(t, testing.AllocsPerRun(runs-1, func() {
		must(qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{mr.Slice(0, 32)}}))
		must(qp.PostSend(verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{mr.Slice(32, 32)}}))
		hca.Progress()
		for got := 0; got < 2; {
			got += must(cq.Poll(wcs[:]))
		}
	}))
	counts := counter.Counts()
	assert.Equal(t, filter.Tally{Calls: runs}, counts["verbs.QP.PostSend"])
	assert.Equal(t, filter.Tally{Calls: runs}, counts["verbs.QP.PostRecv"])
	assert.Equal(t, filter.Tally{Calls: 1}, counts["verbs.CreateQP"])
	assert.GreaterOrEqual(t, counts["verbs.CQ.Poll"].Calls, uint64(runs))
}

func TestTheHotPathOfMADDoesNotAllocate(t *testing.T) {
	counter := filter.Count(iface.NewSet(nil, mad.Def.Offer(iface.V(1, 0), &mad.Table{
		QueryPorts: func() ([]mad.PortAttr, error) { return nil, nil },
		Bind:       func(mad.BindConfig) (mad.Handle, error) { return 1, nil },
		Unbind:     func(mad.Handle) error { return nil },
		Send:       func(_ mad.Handle, p []mad.Packet) (int, error) { return len(p), nil },
		Recv:       func(context.Context, mad.Handle, []mad.Packet) (int, error) { return 0, iface.ErrRemoved },
	})))
	ref := must(iface.Query(filter.Trace(counter, slog.New(slog.DiscardHandler)), mad.Def, iface.V(1, 0)))
	defer ref.Release()
	ctx, packets := t.Context(), make([]mad.Packet, 4)
	assert.Zero(t, testing.AllocsPerRun(9, func() {
		_, _ = ref.Table.Send(nil, packets)
		_, _ = ref.Table.Recv(ctx, nil, packets)
	}))
	assert.Equal(t, map[string]filter.Tally{"mad.Send": {Calls: 10}, "mad.Recv": {Calls: 10, Errors: 10}}, counter.Counts())
}

func TestXRCIsCovered(t *testing.T) {
	logger, out := textLogger(filter.LevelHotPath)
	hca, counter := openFiltered(t, logger)
	domain := must(xrc.OpenDomain(hca, xrc.DomainConfig{}))
	srq := must(domain.CreateSRQ(must(hca.AllocPD()), must(hca.CreateCQ(verbs.CQConfig{})), verbs.SRQConfig{}))
	must(srq.PostRecv(verbs.RecvWR{ID: 42}))
	assert.Equal(t, filter.Tally{Calls: 1}, counter.Counts()["xrc.SRQ.PostRecv"])
	assert.Contains(t, out.String(), `msg=xrc.SRQ.PostRecv args=[{ID:42}] results=1`)
}
