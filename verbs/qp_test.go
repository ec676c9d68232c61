package verbs_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
	"github.com/verbena/verbena/verbs/verbstest"
)

func TestBadConfigsAreNamed(t *testing.T) {
	h := newHost(t, strict(t))
	invalid, limit := verbs.ErrInvalid, verbs.ErrLimit
	create := func(config verbs.QPConfig) error { config.SendCQ = h.cq; return errOf(h.pd.CreateQP(config)) }
	refused(t, errOf(h.pd.CreateQP(verbs.QPConfig{})), invalid, "SendCQ is nil")
	refused(t, create(verbs.QPConfig{Type: 9}), errors.ErrUnsupported, "QP type 9")
	refused(t, create(verbs.QPConfig{SendDepth: -1}), invalid, "SendDepth is -1")
	refused(t, create(verbs.QPConfig{RecvDepth: 1 << 30}), limit, "RecvDepth")
	refused(t, create(verbs.QPConfig{SendSGE: 1 << 30}), limit, "SendSGE")
	refused(t, create(verbs.QPConfig{Inline: -1}), invalid, "Inline is -1")
	refused(t, create(verbs.QPConfig{Inline: 1 << 30}), limit, "inline size")
	refused(t, create(verbs.QPConfig{Port: 2}), invalid, "port 2")
	refused(t, create(verbs.QPConfig{GIDIndex: new(1)}), invalid, "GIDIndex 1")
	refused(t, create(verbs.QPConfig{PSN: new(uint32(1 << 24))}), invalid, "24 bits")
	refused(t, create(verbs.QPConfig{Access: new(verbs.WindowBind)}), invalid, "WindowBind")
	refused(t, create(verbs.QPConfig{RecvCQ: newHost(t).cq}), invalid, "another Context")
	refused(t, create(verbs.QPConfig{RecvCQ: new(verbs.CQ)}), invalid, "not made by this package")
	refused(t, errOf(h.hca.CreateCQ(verbs.CQConfig{Depth: 1 << 30})), limit, "Depth")
	refused(t, errOf(h.hca.CreateCQ(verbs.CQConfig{Vector: -1})), invalid, "Vector")
	refused(t, h.cq.Resize(0), invalid, "depth")
	refused(t, errOf(h.pd.AllocMW(3)), invalid, "MWType(3)")
	refused(t, errOf(h.pd.CreateAH(verbs.AHAttr{})), invalid, "Port is 0")
	refused(t, errOf(h.pd.CreateSRQ(verbs.SRQConfig{MaxSGE: 1 << 20})), limit, "MaxSGE")
	srq := must(h.pd.CreateSRQ(verbs.SRQConfig{Depth: 4}))
	refused(t, srq.Modify(verbs.SRQAttr{Limit: 99}, verbs.SRQAttrLimit), invalid, "Limit is 99")
	refused(t, srq.Modify(verbs.SRQAttr{}, verbs.SRQAttrDepth), invalid, "Depth is 0")
	refused(t, srq.Modify(verbs.SRQAttr{}, 1<<5), errors.ErrUnsupported, "0x20")
	assert.NoError(t, h.cq.Close(), "no QP is left")
}

func TestWhatTheDeviceLacksIsUnsupported(t *testing.T) {
	h := newHost(t, func(t *driver.Table) { t.QueryCounters = nil }, withDevice(func(a *verbs.DeviceAttr) {
		a.Features, a.Caps, a.MaxSRQ, a.MaxMulticastGroups = verbs.FeatureRC, 0, 0, 0
	}))
	qp, _ := h.pair(verbs.QPConfig{})
	for text, err := range map[string]error{
		"no UC":         errOf(h.pd.CreateQP(verbs.QPConfig{Type: verbs.UC, SendCQ: h.cq})),
		"no UD":         errOf(h.pd.CreateAH(verbs.AHAttr{})),
		"no SRQs":       errOf(h.pd.CreateSRQ(verbs.SRQConfig{})),
		"no windows":    errOf(h.pd.AllocMW(verbs.MWType1)),
		"use PD.Alloc":  errOf(h.pd.Register([]byte{1}, 0)),
		"QueryCounters": errOf(h.hca.QueryCounters(1)),
		"resize a CQ":   h.cq.Resize(9),
		"SQD":           qp.Modify(verbs.QPAttr{State: verbs.StateSQD}, verbs.AttrState),
		"no multicast":  qp.AttachMulticast(verbs.GID{0xff}, 0),
	} {
		refused(t, err, errors.ErrUnsupported, text)
	}
}

func TestResetToResetAndThenInit(t *testing.T) {
	qp := newHost(t).qp(verbs.QPConfig{StayInReset: true})
	move(t, qp, verbs.StateReset)
	require.NoError(t, qp.Modify(verbs.QPAttr{State: verbs.StateInit, Port: 1}, verbs.AttrState|verbs.AttrPort|verbs.AttrPKeyIndex|verbs.AttrAccess))
	assert.Equal(t, verbs.StateInit, must(qp.Query()).State)
}

func TestABadMoveChangesNothing(t *testing.T) {
	qp := newHost(t).qp(verbs.QPConfig{})
	before := must(qp.Query())
	const toRTR = verbs.AttrState | verbs.AttrPath | verbs.AttrMTU | verbs.AttrRemoteQPN | verbs.AttrRecvPSN | verbs.AttrResponderResources | verbs.AttrRNRTimer
	for text, spoil := range map[string]func(*verbs.QPAttr, *verbs.AttrMask){
		"Path.GID is unset":       func(a *verbs.QPAttr, _ *verbs.AttrMask) { a.Path = verbs.AHAttr{Port: 1, LID: 5} },
		"Path.GIDIndex 3":         func(a *verbs.QPAttr, _ *verbs.AttrMask) { a.Path.GIDIndex = 3 },
		"different IP versions":   func(a *verbs.QPAttr, _ *verbs.AttrMask) { a.Path.GID = gid("::1") },
		"Path.ServiceLevel is 16": func(a *verbs.QPAttr, _ *verbs.AttrMask) { a.Path.ServiceLevel = 16 },
		"Path.FlowLabel":          func(a *verbs.QPAttr, _ *verbs.AttrMask) { a.Path.FlowLabel = 1 << 20 },
		"MTU code 0":              func(a *verbs.QPAttr, _ *verbs.AttrMask) { a.MTU = 0 },
		"RNRTimer is 32":          func(a *verbs.QPAttr, _ *verbs.AttrMask) { a.RNRTimer = 32 },
		"from INIT to RTS":        func(a *verbs.QPAttr, _ *verbs.AttrMask) { a.State = verbs.StateRTS },
		"needs MTU too":           func(_ *verbs.QPAttr, m *verbs.AttrMask) { *m &^= verbs.AttrMTU },
		"cannot set QKey":         func(_ *verbs.QPAttr, m *verbs.AttrMask) { *m |= verbs.AttrQKey },
	} {
		attr, mask := verbs.QPAttr{State: verbs.StateRTR, Path: qp.PathTo(qp.Endpoint()), MTU: verbs.MTU256, RemoteQPN: qp.Num()}, toRTR
		spoil(&attr, &mask)
		refused(t, qp.Modify(attr, mask), verbs.ErrInvalid, text)
	}
	self := qp.Endpoint()
	refused(t, qp.Connect(verbs.Endpoint{}), verbs.ErrInvalid, "QPN is 0")
	refused(t, qp.Connect(verbs.Endpoint{QPN: 5, LID: 5}), verbs.ErrInvalid, "Path.GID")
	refused(t, qp.Connect(verbs.Endpoint{QPN: 5, Type: verbs.UD}), verbs.ErrInvalid, "Type is UD")
	refused(t, qp.Connect(self, verbs.WithRetries(8)), verbs.ErrInvalid, "Retries is 8") // of the second move
	refused(t, qp.Connect(self, func(a *verbs.QPAttr) { a.InitiatorDepth = 255 }), verbs.ErrLimit, "InitiatorDepth")
	assert.Equal(t, before, must(qp.Query()))
	require.NoError(t, qp.Connect(self))
	refused(t, qp.Connect(self), verbs.ErrInvalid, "RESET first")
}

func TestConnectTakesWhatBothEndsCan(t *testing.T) {
	h := newHost(t)
	qp := h.qp(verbs.QPConfig{PSN: new(uint32(0)), Access: new(verbs.Access(0))})
	peer := qp.Endpoint()
	peer.MTU, peer.ResponderResources, peer.PSN = verbs.MTU512, 2, 77
	require.NoError(t, qp.Connect(peer, verbs.WithRetries(0), verbs.WithRNRRetries(0), verbs.WithTrafficClass(104), verbs.WithServiceLevel(3)))
	a := must(qp.Query())
	assert.Equal(t, []any{verbs.StateRTS, verbs.MTU512, verbs.Access(0)}, []any{a.State, a.MTU, a.Access})
	assert.Equal(t, []uint8{2, 0, 0, 104, 3}, []uint8{a.InitiatorDepth, a.Retries, a.RNRRetries, a.Path.TrafficClass, a.Path.ServiceLevel})
	assert.Equal(t, []uint32{0, 77}, []uint32{a.SendPSN, a.RecvPSN})
}

func TestTimersRoundUp(t *testing.T) {
	for d, want := range map[time.Duration][2]uint8{
		-1: {1, 1}, 0: {0, 1}, 1: {1, 1}, 640 * time.Microsecond: {8, 12}, 67 * time.Millisecond: {14, 26},
		68 * time.Millisecond: {15, 26}, 500 * time.Millisecond: {17, 0}, 100 * time.Hour: {31, 0},
	} {
		var attr verbs.QPAttr
		verbs.WithACKTimeout(d)(&attr)
		verbs.WithRNRDelay(d)(&attr)
		assert.Equal(t, want, [2]uint8{attr.Timeout, attr.RNRTimer}, d)
	}
}

func TestReceivesPostedBeforeConnecting(t *testing.T) {
	h := newHost(t)
	a, b := h.qp(verbs.QPConfig{}), h.qp(verbs.QPConfig{})
	must(b.PostRecv(verbs.RecvWR{ID: 1}))
	require.NoError(t, errors.Join(a.Connect(b.Endpoint(), verbs.WithRNRRetries(0)), b.Connect(a.Endpoint())))
	must(a.PostSend(verbs.SendWR{Op: verbs.OpSend}))
	require.NoError(t, errors.Join(h.next().Err(), h.next().Err()))
	assert.Equal(t, any(uint64(0)), must(h.hca.QueryCounters(1))["rnr_naks_sent"])
}

func TestACKTimeoutIsLongOnlyByDefaultOnADeviceThatProbes(t *testing.T) {
	const usual, long = 14, 20
	assert.Greater(t, 7*driver.ACKTimeout(long), 30*time.Second)
	with := func(options ...verbs.ConnectOption) []verbs.ConnectOption { return options }
	for name, c := range map[string]struct {
		probes           bool
		options          []verbs.ConnectOption
		timeout, retries uint8
	}{
		"an adapter":            {false, nil, usual, 7},
		"the default":           {true, nil, long, 7},
		"another option":        {true, with(verbs.WithTrafficClass(8)), long, 7},
		"a timeout":             {true, with(verbs.WithACKTimeout(time.Millisecond)), 8, 7},
		"retries":               {true, with(verbs.WithRetries(2)), usual, 2},
		"the default's retries": {true, with(verbs.WithRetries(7)), usual, 7},
		"retries by hand":       {true, with(func(a *verbs.QPAttr) { a.Retries = 0 }), usual, 0},
		"both":                  {true, with(verbs.WithACKTimeout(4*time.Second), verbs.WithRetries(2)), long, 2},
	} {
		h := newHost(t, func(table *driver.Table) {
			query := table.QueryDevice
			table.QueryDevice = func(hca driver.Handle) (driver.DeviceAttr, error) {
				attr, err := query(hca)
				if !c.probes {
					attr.Features &^= verbs.FeatureProbes
				}
				return attr, err
			}
		})
		qp := h.qp(verbs.QPConfig{})
		require.NoError(t, qp.Connect(qp.Endpoint(), c.options...))
		got := must(qp.Query())
		assert.Equal(t, c.timeout, got.Timeout, name)
		assert.Equal(t, c.retries, got.Retries, name)
	}
}

func TestErrTellsTheFirstCause(t *testing.T) {
	p := verbstest.Config{QP: verbs.QPConfig{PSN: new(uint32(0x123))}, Connect: []verbs.ConnectOption{verbs.WithACKTimeout(time.Millisecond), verbs.WithRetries(2)}}.NewPair(t)
	require.NoError(t, p.A.QP.Err())
	p.Partition()
	must(p.A.QP.PostSend(verbs.SendWR{ID: 4}, verbs.SendWR{ID: 5}))
	assert.Equal(t, []error{verbs.StatusRetryExceeded, verbs.StatusFlushed}, []error{p.A.Next().Err(), p.A.Next().Err()})
	err := p.A.QP.Err()
	refused(t, err, verbs.StatusRetryExceeded, "on request 4 at PSN 0x123 after 2 retries")
	assert.ErrorContains(t, err, p.A.QP.Endpoint().GID.Addr().String()+" to "+p.B.QP.Endpoint().GID.Addr().String())
}

func TestErrWithoutTheDriversHelp(t *testing.T) {
	h := newHost(t, likeHardware)
	a, b := h.pair(verbs.QPConfig{})
	must(a.PostSend(verbs.SendWR{ID: 4, SGL: h.sgl(1), Remote: verbs.RemoteBuffer{Addr: 1}}))
	require.Error(t, h.next().Err())
	refused(t, a.Err(), verbs.StatusRemoteAccess, "request 4")
	assert.Same(t, b, h.awaitEvent(verbs.EventQPAccessError).QP)
	refused(t, b.Err(), verbs.StatusLocalAccess, "QPAccessError")

	first := a.Endpoint().PSN
	move(t, a, verbs.StateReset)
	move(t, b, verbs.StateReset)
	h.connect(a, b)
	assert.NoError(t, errors.Join(a.Err(), b.Err()))
	second := a.Endpoint().PSN
	move(t, a, verbs.StateReset)
	assert.False(t, first == second && second == a.Endpoint().PSN, "each connection starts at another PSN")
}

// The event says only that the QP has failed, and the driver says why.
func TestErrDoesNotSettleForAnEventThatOvertookTheQuery(t *testing.T) {
	events := make(chan driver.Event)
	var cookie uint64
	var failure driver.Failure
	var afterQuery func()
	h := newHost(t, func(table *driver.Table) {
		create := table.CreateQP
		table.CreateQP = func(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
			cookie = config.Cookie
			return create(pd, config)
		}
		table.NextEvent = func(ctx context.Context, _ driver.Handle) (driver.Event, error) {
			select {
			case event := <-events:
				return event, nil
			case <-ctx.Done():
				return driver.Event{}, ctx.Err()
			}
		}
		table.QueryFailure = func(driver.Handle) (driver.Failure, error) {
			defer afterQuery()
			return failure, nil
		}
	})
	qp := h.qp(verbs.QPConfig{})
	afterQuery = sync.OnceFunc(func() {
		failure.Status = verbs.StatusRetryExceeded
		events <- driver.Event{Type: verbs.EventQPFatal, Cookie: cookie}
		h.awaitEvent(verbs.EventQPFatal)
	})
	assert.NoError(t, qp.Err(), "it had not failed when it was asked")
	assert.ErrorIs(t, qp.Err(), verbs.StatusRetryExceeded)
}
