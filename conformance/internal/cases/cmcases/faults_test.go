package cmcases

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/conformance/internal/suite"
	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/registry"
	verbs "github.com/verbena/verbena/verbs/driver"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

// run runs a case on the userspace device, with its table changed by fault.
func run(t *testing.T, c suite.Case, fault func(*driver.Table), patience time.Duration) suite.Result {
	open := func(ctx context.Context) (suite.Spare, error) {
		dev, err := registry.Open(ctx, "rxe:")
		if err != nil {
			return suite.Spare{}, err
		}
		return suite.Spare{Device: iface.Filter(dev, driver.Def.Wrap(fault)), Close: dev.Close, Remove: func() error {
			ref, err := iface.Query(dev, faults.Def, iface.V(1, 0))
			if err == nil {
				defer ref.Release()
				ref.Table.Remove()
			}
			return err
		}}, nil
	}
	dev, err := open(t.Context())
	require.NoError(t, err)
	defer dev.Close()
	return suite.Run(t.Context(), &suite.Env{Device: dev.Device, Spare: open, Patience: patience}, c)
}

func TestTheUserspaceDevicePasses(t *testing.T) {
	for _, c := range Areas()[0].Cases {
		result := run(t, c, func(*driver.Table) {}, time.Minute)
		assert.Equal(t, suite.Passed, result.Status, "%s: %s", c.ID, result.Message)
	}
}

// onEvent returns a fault that changes the events of a type.
func onEvent(kind driver.EventType, change func(*driver.Event)) func(*driver.Table) {
	return func(table *driver.Table) {
		next := table.NextEvent
		table.NextEvent = func(ctx context.Context, id verbs.Handle) (driver.Event, error) {
			event, err := next(ctx, id)
			if event.Type == kind {
				change(&event)
			}
			return event, err
		}
	}
}

func onRequest(change func(*driver.Event)) func(*driver.Table) {
	return onEvent(driver.EventRequest, change)
}

func onReply(change func(*driver.Event)) func(*driver.Table) {
	return onEvent(driver.EventReply, change)
}

func silentDisconnect(table *driver.Table) {
	table.Disconnect = func(verbs.Handle) error { return nil }
}

func leakyClose(table *driver.Table) { table.Close = func(verbs.Handle) error { return nil } }

// seeded has a fault for every case, and a part of the message that it must cause.
var seeded = map[string]struct {
	fault   func(*driver.Table)
	message string
	waits   bool // the case can only time out
}{
	"cm/connect": {fault: onReply(func(e *driver.Event) { e.Attr.MTU = verbs.MTU256 }), message: "the MTU"},
	"cm/addresses": {fault: onRequest(func(e *driver.Event) {
		port := e.Request.Remote.Port()
		e.Request.Remote = netip.AddrPortFrom(e.Request.Remote.Addr(), port^0x8000)
	}), message: "remote port"},
	"cm/private-data": {fault: onReply(func(e *driver.Event) { clear(e.Peer.PrivateData[driver.MaxRequestData:]) }), message: "from byte 56"},
	"cm/read-depths": {fault: onRequest(func(e *driver.Event) {
		e.Peer.InitiatorDepth, e.Peer.ResponderResources = e.Peer.ResponderResources, e.Peer.InitiatorDepth
	}), message: "initiator depth"},
	"cm/retries":        {fault: onReply(func(e *driver.Event) { e.Attr.RNRRetries = 7 }), message: "RNRRetries"},
	"cm/path-options":   {fault: onRequest(func(e *driver.Event) { e.Attr.Path.TrafficClass = 0 }), message: "traffic class"},
	"cm/early-receives": {fault: onReply(func(e *driver.Event) { e.Attr.SendPSN = e.Attr.RecvPSN }), message: "waiting for the", waits: true},
	"cm/srq":            {fault: onRequest(func(e *driver.Event) { e.Peer.SRQ = false }), message: "SRQ flag"},
	"cm/concurrent":     {fault: onReply(func(e *driver.Event) { e.Peer.PrivateData[0] = 0 }), message: "came back"},
	"cm/reject":         {fault: onEvent(driver.EventRejected, func(e *driver.Event) { e.Peer.PrivateData = nil }), message: "rejection's data"},
	"cm/closed-port":    {fault: onEvent(driver.EventRejected, func(e *driver.Event) { e.Type = driver.EventUnreachable }), message: "a rejection"},
	"cm/port-in-use":    {fault: leakyClose, message: "Listen on the port again"},
	"cm/request-closed": {fault: leakyClose, message: "a rejection", waits: true},
	"cm/dial-cancelled": {fault: leakyClose, message: "Accept", waits: true},

	"cm/disconnect/active":  {fault: silentDisconnect, message: "Disconnect", waits: true},
	"cm/disconnect/passive": {fault: onEvent(driver.EventDisconnected, func(e *driver.Event) { e.Type = driver.EventUnreachable }), message: "the cause"},
	"cm/disconnect/both":    {fault: silentDisconnect, message: "Disconnect", waits: true},
	"cm/listener-closed": {fault: func(table *driver.Table) {
		requests, closeID := make(chan verbs.Handle, 2), table.Close
		onRequest(func(e *driver.Event) { requests <- e.Request.Handle })(table)
		table.Close = func(id verbs.Handle) error {
			for len(requests) > 0 {
				_ = table.Reject(<-requests, nil)
			}
			return closeID(id)
		}
	}, message: "expected success"},
	"cm/removal": {fault: func(table *driver.Table) {
		next := table.NextEvent
		table.NextEvent = func(ctx context.Context, id verbs.Handle) (driver.Event, error) {
			event, err := next(ctx, id)
			if err != nil {
				err = driver.ErrInvalid
			}
			return event, err
		}
	}, message: "device removed"},
	"cm/lookup/answer":  {fault: onReply(func(e *driver.Event) { e.Attr.QKey = 0 }), message: "Q_Key"},
	"cm/lookup/refusal": {fault: onEvent(driver.EventRejected, func(e *driver.Event) { e.Reason = 2 }), message: "the reason"},

	"cm/bind/hold":      {fault: onBind(func(c *driver.ListenConfig) { c.ReusePort = true }), message: "Bind to a bound port"},
	"cm/bind/reuse":     {fault: onBind(func(c *driver.ListenConfig) { c.ReusePort = true }), message: "without sharing"},
	"cm/bind/ipv6-only": {fault: onBind(func(c *driver.ListenConfig) { c.IPv6Only = true }), message: "both versions"},
	"cm/qp-type":        {fault: onReply(func(e *driver.Event) { e.Attr.RemoteQPN = 0 }), message: "listener's QP number"},
	"cm/multicast": {fault: func(table *driver.Table) {
		join := table.Join
		table.Join = func(ctx context.Context, config driver.JoinConfig) (driver.Group, error) {
			group, err := join(ctx, config)
			group.Attr.QKey = 0
			return group, err
		}
	}, message: "Q_Key"},
}

func onBind(change func(*driver.ListenConfig)) func(*driver.Table) {
	return func(table *driver.Table) {
		bind := table.Bind
		table.Bind = func(config driver.ListenConfig) (driver.ID, error) {
			change(&config)
			return bind(config)
		}
	}
}

func TestEveryCaseCatchesASeededFault(t *testing.T) {
	cases := Areas()[0].Cases
	require.Len(t, seeded, len(cases))
	for id, s := range seeded {
		t.Run(id, func(t *testing.T) {
			t.Parallel()
			c := cases[slices.IndexFunc(cases, func(c suite.Case) bool { return c.ID == id })]
			patience := time.Minute
			if s.waits {
				patience = 200 * time.Millisecond
			}
			// On a busy machine a short patience can run out at an earlier step.
			result := run(t, c, s.fault, patience)
			for ; patience < time.Minute && result.Status == suite.Failed && !strings.Contains(result.Message, s.message); patience *= 4 {
				result = run(t, c, s.fault, 4*patience)
			}
			require.Equal(t, suite.Failed, result.Status)
			assert.Contains(t, result.Message, s.message)
		})
	}
}
