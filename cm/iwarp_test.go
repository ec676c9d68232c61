package cm_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/dnstest"
	"github.com/verbena/verbena/internal/rig/likeiwarp"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	verbsdriver "github.com/verbena/verbena/verbs/driver"
)

func openIWARP(t *testing.T, wrappers ...iface.Wrapper) *verbs.Context {
	dev := closing(registry.Open(t.Context(), "rxe:"))(t)
	return closing(verbs.Open(iface.Filter(likeiwarp.Filter(dev), wrappers...)))(t)
}

func ownQP(t *testing.T, hca *verbs.Context, config verbs.QPConfig) *verbs.QP {
	config.SendCQ = closing(hca.CreateCQ(verbs.CQConfig{}))(t)
	return closing(closing(hca.AllocPD())(t).CreateQP(config))(t)
}

func TestAnIWARPQPConnectsOnlyThroughCMAndOnlyOnce(t *testing.T) {
	hca := openIWARP(t)
	qp := ownQP(t, hca, verbs.QPConfig{StayInReset: true})
	err := qp.Connect(qp.Endpoint())
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.ErrorContains(t, err, "cm.Dial with cm.WithQP")

	ln := listen(t, cm.WithDevice(hca))
	client, server := connect(t, ln, ln.Addr().String(), cm.WithQP(qp))
	sink := closing(qp.PD().Alloc(8, verbs.LocalWrite))(t)
	source := closing(server.QP().PD().Alloc(8, verbs.RemoteRead))(t)
	_, err = qp.PostSend(verbs.SendWR{Op: verbs.OpRead, SGL: []verbs.SGE{sink.SGE()}, Remote: source.Remote()})
	require.NoError(t, err)
	require.ErrorContains(t, awaitDone(t, client), "the destination of a read needs RemoteWrite")

	require.ErrorIs(t, qp.Modify(verbs.QPAttr{}, verbs.AttrState), errors.ErrUnsupported)
	_, err = cm.Dial(t.Context(), ln.Addr().String(), cm.WithQP(qp))
	require.ErrorContains(t, err, "create a new one")
}

func TestAnIWARPDialLeavesAPortThatTCPHas(t *testing.T) {
	var attempts atomic.Int32
	hca := openIWARP(t, driver.Def.Wrap(func(table *driver.Table) {
		inner := table.Connect
		table.Connect = func(id verbsdriver.Handle, params driver.Params) error {
			if attempts.Add(1) < 3 {
				return driver.ErrAddrInUse
			}
			return inner(id, params)
		}
	}))
	ln := listen(t, cm.WithDevice(hca))
	connect(t, ln, ln.Addr().String(), cm.WithDevice(hca))
	assert.EqualValues(t, 3, attempts.Load())
}

// Nothing withdraws a request, so its QP cannot go on to a name's next address.
func TestAnIWARPRequestKeepsItsQPUntilItIsAnswered(t *testing.T) {
	dnstest.Serve(t, dnstest.Names{"node.test": {"127.0.0.1", "127.0.0.3"}})
	hca := openIWARP(t, driver.Def.Wrap(func(table *driver.Table) {
		next := table.NextEvent
		table.NextEvent = func(ctx context.Context, id verbsdriver.Handle) (driver.Event, error) {
			_, limited := ctx.Deadline()
			assert.False(t, limited, "the request has only a turn")
			return next(ctx, id)
		}
	}))
	ln := listen(t)
	name := at(ln, "node.test")
	for way, dial := range map[string]func() (*cm.Conn, error){
		"Dial": func() (*cm.Conn, error) {
			return cm.Dial(t.Context(), name, cm.WithQP(ownQP(t, hca, verbs.QPConfig{})))
		},
		"Connect": func() (*cm.Conn, error) {
			return closing(cm.Resolve(t.Context(), name, cm.WithDevice(hca)))(t).Connect(t.Context(), nil)
		},
	} {
		accepted := make(chan *cm.Conn, 1)
		go func() {
			defer close(accepted)
			if request, err := ln.Next(t.Context()); err == nil {
				conn, _ := request.Accept(t.Context(), nil)
				accepted <- conn
			}
		}()
		closing(dial())(t)
		server := <-accepted
		require.NotNil(t, server, way)
		closing(server, nil)(t)
	}
}

func TestADeviceThatCannotQueryAQPConnects(t *testing.T) {
	hca := openContext(t, "rxe:", verbsdriver.Def.Wrap(func(table *verbsdriver.Table) {
		table.QueryQP = func(verbsdriver.Handle) (verbs.QPAttr, error) { return verbs.QPAttr{}, errors.ErrUnsupported }
	}))
	ln := listen(t, cm.WithDevice(hca))
	qp := ownQP(t, hca, verbs.QPConfig{})
	client, server := connect(t, ln, ln.Addr().String(), cm.WithQP(qp))
	ping(t, client, server)
	_, err := cm.Dial(t.Context(), ln.Addr().String(), cm.WithQP(qp))
	require.ErrorContains(t, err, "is in state RTS")
	require.NoError(t, client.Close())
	require.ErrorIs(t, awaitDone(t, server), cm.ErrDisconnected)
}
