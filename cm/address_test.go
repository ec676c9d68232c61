package cm_test

import (
	"context"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/internal/rig/dnstest"
	"github.com/verbena/verbena/verbs"
	verbsdriver "github.com/verbena/verbena/verbs/driver"
)

// thirdAnswers returns a listener, and a name whose first address refuses, whose
// second never answers, and whose third is the listener's.
func thirdAnswers(t *testing.T, options ...cm.Option) (*cm.Listener, string) {
	dnstest.Serve(t, dnstest.Names{"node.test": {"127.0.0.2", "127.0.0.3", "::1"}})
	ln := closing(cm.Listen(t.Context(), "[::1]:0", options...))(t)
	closing(cm.Listen(t.Context(), at(ln, "127.0.0.3"), options...))(t)
	return ln, at(ln, "node.test")
}

func TestDialTriesEveryAddress(t *testing.T) {
	t.Run("with a default QP", func(t *testing.T) {
		ln, name := thirdAnswers(t)
		client, server := connect(t, ln, name)
		assert.Equal(t, ln.Addr(), client.RemoteAddr())
		ping(t, client, server)
	})
	t.Run("from a Route", func(t *testing.T) {
		ln, name := thirdAnswers(t)
		route := closing(cm.Resolve(t.Context(), name, cm.WithLocalAddr("0.0.0.0:99")))(t)
		qp, err := route.CreateQP(verbs.QPConfig{})
		require.NoError(t, err)
		accepted := make(chan *cm.Conn, 1)
		go func() {
			defer close(accepted)
			if req, err := ln.Next(patient(t)); assert.NoError(t, err) {
				conn, _ := req.Accept(patient(t), nil)
				accepted <- conn
			}
		}()
		client := closing(route.Connect(patient(t), nil))(t)
		server := closing(<-accepted, nil)(t)
		assert.Same(t, qp, client.QP())
		assert.Equal(t, ln.Addr(), client.RemoteAddr())
		assert.Equal(t, "[::1]:99", server.RemoteAddr().String())
		ping(t, client, server)
	})
}

func TestLookupTriesEveryAddress(t *testing.T) {
	ln, name := thirdAnswers(t, cm.WithProtocol(cm.ProtocolUDP))
	hca := ln.Context()
	cq := closing(hca.CreateCQ(verbs.CQConfig{}))(t)
	qp := closing(closing(hca.AllocPD())(t).CreateQP(verbs.QPConfig{Type: verbs.UD, SendCQ: cq, QKey: new(uint32(cm.QKey))}))(t)
	answered := make(chan error, 1)
	go func() {
		req, err := ln.Next(patient(t))
		if err == nil {
			err = req.Answer(qp)
		}
		answered <- err
	}()
	service, err := cm.Lookup(patient(t), hca, name)
	require.NoError(t, err)
	assert.Equal(t, qp.Num(), service.QPN)
	assert.NoError(t, <-answered)
}

func TestAProgramsRejectionEndsTheDial(t *testing.T) {
	dnstest.Serve(t, dnstest.Names{"node.test": {"127.0.0.2", "127.0.0.3"}})
	ln := closing(cm.Listen(t.Context(), "127.0.0.2:0"))(t)
	other := closing(cm.Listen(t.Context(), at(ln, "127.0.0.3")))(t)
	go func() {
		if req, err := other.Next(t.Context()); err == nil {
			t.Error("the second address was asked too")
			_ = req.Close()
		}
	}()
	dialled := dialLater(t, at(ln, "node.test"))
	require.NoError(t, next(t, ln).Reject([]byte("no")))
	_, err := dialled()
	var refusal *cm.RejectError
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, "no", string(refusal.PrivateData[:2]))
}

func TestPortsAsInNet(t *testing.T) {
	r := cm.WithRegistry(userspaceOnly(t))
	for _, address := range []string{"127.0.0.1:", ":", ""} {
		assert.NotZero(t, closing(cm.Listen(t.Context(), address, r))(t).Addr().Port(), address)
	}
	route := closing(cm.Resolve(t.Context(), "127.0.0.1:https"))(t)
	assert.EqualValues(t, 443, route.RemoteAddr().Port())
}

func TestErrorsAsInNet(t *testing.T) {
	dnstest.Serve(t, dnstest.Names{"node.test": {"127.0.0.2", "::1"}})
	ctx, local := patient(t), cm.WithDevice(openContext(t, "rxe:"))
	ln := listen(t)
	closed := listen(t)
	require.NoError(t, closed.Close())

	_, err := cm.Listen(ctx, "192.0.2.123:0", cm.WithRegistry(userspaceOnly(t)))
	assert.ErrorIs(t, err, syscall.EADDRNOTAVAIL)
	_, err = cm.Dial(ctx, ln.Addr().String(), local, cm.WithLocalAddr("192.0.2.123:0"))
	assert.ErrorIs(t, err, syscall.EADDRNOTAVAIL)
	_, err = cm.Dial(ctx, ln.Addr().String(), cm.WithLocalAddr(ln.Addr().String()))
	assert.ErrorIs(t, err, syscall.EADDRINUSE)
	_, err = cm.Resolve(ctx, "192.0.2.123:1", local)
	assert.ErrorIs(t, err, syscall.ENETUNREACH)
	assert.ErrorIs(t, err, cm.ErrNoRoute)
	_, err = cm.Dial(ctx, at(closed, "node.test"))
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)
	_, err = cm.Dial(ctx, "unknown.test:1")
	assert.ErrorAs(t, err, new(*net.DNSError))

	soon, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	_, err = cm.Dial(soon, ln.Addr().String())
	assert.ErrorIs(t, err, context.DeadlineExceeded)

	silent := openContext(t, "rxe:", driver.Def.Wrap(func(table *driver.Table) {
		table.NextEvent = func(context.Context, verbsdriver.Handle) (driver.Event, error) {
			return driver.Event{Type: driver.EventUnreachable}, nil
		}
	}))
	_, err = cm.Dial(ctx, ln.Addr().String(), cm.WithDevice(silent))
	assert.ErrorIs(t, err, syscall.ETIMEDOUT)
	assert.ErrorIs(t, err, cm.ErrUnreachable)
}
