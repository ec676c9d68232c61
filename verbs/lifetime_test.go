package verbs_test

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
	"github.com/verbena/verbena/verbs/verbstest"
)

// scene is one object of each kind, and a call of each method that reaches the
// driver.
func scene(hca *verbs.Context) (objects []verbs.Object, calls map[string]func() error) {
	pd, cq := must(hca.AllocPD()), must(hca.CreateCQ(verbs.CQConfig{}))
	mr, mw, srq := must(pd.Alloc(1, everyRight)), must(pd.AllocMW(verbs.MWType1)), must(pd.CreateSRQ(verbs.SRQConfig{}))
	qp, rc := must(pd.CreateQP(verbs.QPConfig{Type: verbs.UD, SendCQ: cq})), must(pd.CreateQP(verbs.QPConfig{SendCQ: cq, SRQ: srq}))
	ah := must(pd.CreateAH(qp.PathTo(qp.Endpoint())))
	ctx, wcs := context.Background(), make([]verbs.WC, 1)
	return []verbs.Object{hca, pd, cq, mr, mw, srq, qp, rc, ah}, map[string]func() error{
		"QueryInterface":   func() error { return errOf(hca.QueryInterface(driver.Def.GUID(), iface.V(1, 0))) },
		"QueryDevice":      func() error { return errOf(hca.QueryDevice()) },
		"QueryPort":        func() error { return errOf(hca.QueryPort(1)) },
		"QueryGIDs":        func() error { return errOf(hca.QueryGIDs(1)) },
		"QueryPKey":        func() error { return errOf(hca.QueryPKey(1, 0)) },
		"QueryCounters":    func() error { hca.Progress(); return errOf(hca.QueryCounters(1)) },
		"NextEvent":        func() error { return errOf(hca.NextEvent(ctx)) },
		"AllocPD":          func() error { return errOf(hca.AllocPD()) },
		"CreateCQ":         func() error { return errOf(hca.CreateCQ(verbs.CQConfig{})) },
		"Alloc":            func() error { return errOf(pd.Alloc(1, 0)) },
		"Register":         func() error { return errOf(pd.Register(make([]byte, 1), 0)) },
		"AllocMW":          func() error { return errOf(pd.AllocMW(verbs.MWType2)) },
		"CreateAH":         func() error { return errOf(pd.CreateAH(ah.Attr())) },
		"CreateSRQ":        func() error { return errOf(pd.CreateSRQ(verbs.SRQConfig{})) },
		"CreateQP":         func() error { return errOf(pd.CreateQP(verbs.QPConfig{SendCQ: cq})) },
		"Poll":             func() error { return errOf(cq.Poll(wcs)) },
		"Wait":             func() error { return errOf(cq.Wait(ctx, wcs)) },
		"Arm":              func() error { return cq.Arm(false) },
		"WaitNotification": func() error { return cq.WaitNotification(ctx) },
		"Resize":           func() error { return cq.Resize(9) },
		"SRQ.PostRecv":     func() error { return errOf(srq.PostRecv(verbs.RecvWR{})) },
		"SRQ.Query":        func() error { return errOf(srq.Query()) },
		"SRQ.Modify":       func() error { return srq.Modify(verbs.SRQAttr{}, verbs.SRQAttrLimit) },
		"PostSend":         func() error { return errOf(qp.PostSend(verbs.SendWR{Op: verbs.OpSend, AH: ah})) },
		"PostRecv":         func() error { return errOf(qp.PostRecv(verbs.RecvWR{})) },
		"Query":            func() error { return errOf(qp.Query()) },
		"Modify":           func() error { return qp.Modify(verbs.QPAttr{}, verbs.AttrState) },
		"Connect":          func() error { return rc.Connect(rc.Endpoint()) },
		"Drain":            func() error { return qp.Drain(ctx) },
		"Err":              qp.Err,
	}
}

func TestAfterCloseEveryCallSaysSo(t *testing.T) {
	h := newHost(t, strict(t))
	objects, calls := scene(h.hca)
	require.NoError(t, h.hca.Close())
	for name, call := range calls {
		assert.ErrorIs(t, call(), verbs.ErrClosed, name)
	}
	for _, o := range objects {
		assert.NoError(t, o.Close(), o)
	}
}

func TestAfterRemovalEveryCallSaysSo(t *testing.T) {
	end := verbstest.NewPair(t).A
	objects, calls := scene(end.Context)
	var waiters sync.WaitGroup
	for _, name := range []string{"Wait", "WaitNotification", "NextEvent"} {
		waiters.Go(func() { assert.ErrorIs(t, calls[name](), verbs.ErrRemoved, name) })
	}
	end.Remove()
	waiters.Wait()
	for name, call := range calls {
		assert.ErrorIs(t, call(), verbs.ErrRemoved, name)
	}
	for _, o := range objects {
		assert.NoError(t, o.Close(), o)
	}
}

func TestEverythingClosesAtOnce(t *testing.T) {
	for range 30 {
		h := newHost(t, strict(t))
		objects, _ := scene(h.hca)
		var all sync.WaitGroup
		for _, o := range append(objects, objects...) {
			all.Go(func() {
				if err := o.Close(); o == h.hca || !errors.Is(err, verbs.ErrBusy) {
					assert.NoError(t, err, o)
				}
			})
		}
		all.Wait()
	}
}

func TestWhatIsInUseNamesItsUser(t *testing.T) {
	h := newHost(t, strict(t))
	srq := must(h.pd.CreateSRQ(verbs.SRQConfig{}))
	shared := h.qp(verbs.QPConfig{SRQ: srq})
	refused(t, srq.Close(), verbs.ErrBusy, shared.String())
	refused(t, h.cq.Close(), verbs.ErrBusy, shared.String())
	assert.Empty(t, h.polled(), "and it still works")

	a, _ := h.pair(verbs.QPConfig{})
	mw := must(h.pd.AllocMW(verbs.MWType1))
	must(a.PostSend(verbs.SendWR{Op: verbs.OpBindMW, Bind: &verbs.Bind{Window: mw, Region: h.mr, Length: 8, Access: verbs.RemoteRead}}))
	require.NoError(t, h.next().Err())
	refused(t, h.mr.Close(), verbs.ErrBusy, mw.String())

	require.NoError(t, h.pd.Close())
	assert.ErrorIs(t, errOf(a.Query()), verbs.ErrClosed)
	assert.NoError(t, h.cq.Close(), "the PD took its QPs with it")
}

// parking tells of each wait that reaches the driver.
func parking(parked chan<- struct{}) disguise {
	return func(table *driver.Table) {
		inner := table.CreateCQ
		table.CreateCQ = func(hca driver.Handle, config driver.CQConfig) (driver.CQ, error) {
			cq, err := inner(hca, config)
			wait := cq.Wait
			cq.Wait = func(ctx context.Context) error { parked <- struct{}{}; return wait(ctx) }
			return cq, err
		}
	}
}

func TestCloseWakesWaiters(t *testing.T) {
	for _, whole := range []bool{false, true} {
		parked := make(chan struct{}, 8)
		h := newHost(t, parking(parked), strict(t))
		ctx := patience(t)
		var waiters sync.WaitGroup
		for range 3 {
			waiters.Go(func() { assert.ErrorIs(t, errOf(h.cq.Wait(ctx, make([]verbs.WC, 1))), verbs.ErrClosed) })
		}
		var closer io.Closer = h.cq
		if whole {
			closer = h.hca
			waiters.Go(func() { assert.ErrorIs(t, errOf(h.hca.NextEvent(ctx)), verbs.ErrClosed) })
		}
		<-parked
		require.NoError(t, closer.Close())
		waiters.Wait()
	}
}

func TestAWaitThatIsCancelledLosesNothing(t *testing.T) {
	parked := make(chan struct{}, 8)
	h := newHost(t, parking(parked))
	a, b := h.pair(verbs.QPConfig{})
	must(b.PostRecv(verbs.RecvWR{ID: 7}))
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-parked; cancel() }()
	require.Equal(t, context.Canceled, errOf(h.cq.Wait(ctx, make([]verbs.WC, 1))))
	must(a.PostSend(verbs.SendWR{Op: verbs.OpSend, Flags: verbs.Unsignaled}))
	assert.EqualValues(t, 7, h.next().ID)
}

func TestCloseWaitsOutARunningCall(t *testing.T) {
	h := newHost(t)
	closed := make(chan error, 1)
	require.NoError(t, h.hca.Borrow(func([]driver.Handle) error {
		go func() { closed <- h.pd.Close() }()
		for h.hca.Borrow(func([]driver.Handle) error { return nil }, h.pd) == nil { // until Close has begun
			must(h.hca.QueryDevice())
		}
		assert.Empty(t, closed)
		return h.hca.Borrow(func([]driver.Handle) error { return nil }, h.mr) // which Close has yet to reach
	}, h.pd))
	assert.NoError(t, <-closed)
}

func TestAFailedCloseCanBeTriedAgain(t *testing.T) {
	end := verbstest.NewPair(t).A
	end.FailNext("DestroyQP", syscall.EIO)
	refused(t, end.PD.Close(), syscall.EIO, end.QP.String())
	assert.NoError(t, errOf(end.QP.PostRecv(verbs.RecvWR{})))
	assert.NoError(t, end.Context.Close())
}

func TestAFailedCreateLeavesNothing(t *testing.T) {
	for _, call := range []string{"CreateQP", "ModifyQP"} {
		end := verbstest.NewPair(t).A
		cq := must(end.Context.CreateCQ(verbs.CQConfig{}))
		end.FailNext(call, syscall.ENOMEM)
		refused(t, errOf(end.PD.CreateQP(verbs.QPConfig{SendCQ: cq})), syscall.ENOMEM, "verbs: CreateQP")
		assert.NoError(t, cq.Close())
	}
}

func TestOpenGivesItsReferenceBack(t *testing.T) {
	end := verbstest.NewPair(t).A
	table := must(iface.Query(end.Device, driver.Def, iface.V(1, 0)))
	defer table.Release()
	var ended atomic.Bool
	device := iface.NewSet(func() { ended.Store(true) }, driver.Def.Offer(table.Version, table.Table))
	for _, call := range []string{"OpenContext", "QueryDevice"} {
		end.FailNext(call, syscall.EIO)
		assert.ErrorIs(t, errOf(verbs.Open(device)), syscall.EIO)
	}
	hca := must(verbs.Open(device))
	require.NoError(t, device.Close())
	assert.False(t, ended.Load())
	require.NoError(t, hca.Close())
	assert.True(t, ended.Load())

	assert.ErrorIs(t, errOf(verbs.Open(iface.NewSet(nil))), iface.ErrNoInterface)
	refused(t, errOf(verbs.Open(edited(t, end.Device, func(t *driver.Table) { t.DestroyQP = nil }))), iface.ErrBadTable, "DestroyQP")
}

func TestAnAdoptedResourceJoinsTheGraph(t *testing.T) {
	h := newHost(t, strict(t))
	var destroyed []driver.Handle
	adopt := func(name string, uses ...verbs.Object) (*verbs.Resource, error) {
		return h.hca.Adopt(name, func(handles []driver.Handle) (driver.Handle, error) {
			assert.Len(t, handles, len(uses))
			return name, nil
		}, func(handle driver.Handle) error { destroyed = append(destroyed, handle); return nil }, uses...)
	}
	lower := must(adopt("lower", h.cq, h.mr))
	must(adopt("upper", lower))
	refused(t, h.mr.Close(), verbs.ErrBusy, "lower")
	refused(t, lower.Close(), verbs.ErrBusy, "upper")
	refused(t, errOf(adopt("x", nil)), verbs.ErrInvalid, "nil")
	refused(t, errOf(adopt("x", newHost(t).pd)), verbs.ErrInvalid, "another Context")
	require.NoError(t, h.hca.Close())
	assert.Equal(t, []driver.Handle{"upper", "lower"}, destroyed)
}

func TestWindowsCloseBeforeQPs(t *testing.T) {
	var order []string
	h := newHost(t, func(table *driver.Table) {
		inner := *table
		table.DeallocMW = func(mw driver.Handle) error { order = append(order, "MW"); return inner.DeallocMW(mw) }
		table.DestroyQP = func(qp driver.Handle) error { order = append(order, "QP"); return inner.DestroyQP(qp) }
	})
	must(h.pd.AllocMW(verbs.MWType2))
	used := must(h.pd.AllocMW(verbs.MWType1))
	must(h.hca.Adopt("user", func([]driver.Handle) (driver.Handle, error) { return 1, nil }, func(driver.Handle) error { return nil }, used))
	h.qp(verbs.QPConfig{})
	require.NoError(t, h.hca.Close())
	assert.Equal(t, []string{"MW", "QP", "MW"}, order)
}
