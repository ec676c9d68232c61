package cm_test

import (
	"context"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/verbs"
)

func descriptors(t *testing.T) int {
	if runtime.GOOS != "linux" {
		return 0
	}
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return len(entries)
}

func TestAThousandConnectionsWithAFifthOfMessagesLost(t *testing.T) {
	const count = 1000
	require.NoError(t, listen(t).Close()) // the runtime opens its poller once
	before, running := descriptors(t), goleak.IgnoreCurrent()
	serverDevice, clientDevice := openContext(t, "rxe:path=udp,loss=0.2,seed=1"), openContext(t, "rxe:path=udp,loss=0.2,seed=2")
	ln := listen(t, cm.WithDevice(serverDevice))
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()

	var up, down sync.WaitGroup
	up.Add(2 * count)
	hold := func(conn *cm.Conn, err error, hangsUp bool) {
		up.Done()
		if !assert.NoError(t, err) {
			cancel()
			return
		}
		defer func() { assert.NoError(t, conn.Close()) }()
		if up.Wait(); hangsUp {
			assert.NoError(t, conn.Err(), "all are up at once")
			assert.NoError(t, conn.Disconnect(ctx))
			return
		}
		select {
		case <-conn.Done():
			assert.ErrorIs(t, conn.Err(), cm.ErrDisconnected)
		case <-ctx.Done():
			t.Error("a connection stayed up")
		}
	}
	small := verbs.QPConfig{SendDepth: 1, RecvDepth: 1}
	for i := range count {
		down.Go(func() {
			route, err := cm.Resolve(ctx, ln.Addr().String(), cm.WithDevice(clientDevice))
			var conn *cm.Conn
			if err == nil {
				_, _ = route.CreateQP(small)
				conn, err = route.Connect(ctx, nil, cm.WithPrivateData([]byte{byte(i % 2)}))
			}
			hold(conn, err, i%2 == 0)
		})
		down.Go(func() {
			req, err := ln.Next(ctx)
			var conn *cm.Conn
			if err == nil {
				_, _ = req.CreateQP(small)
				conn, err = req.Accept(ctx, nil)
			}
			hold(conn, err, err == nil && req.PrivateData()[0] == 1)
		})
	}
	down.Wait()
	for _, c := range []interface{ Close() error }{ln, serverDevice, clientDevice} {
		require.NoError(t, c.Close())
	}
	goleak.VerifyNone(t, running)
	assert.Equal(t, before, descriptors(t))
}

func TestRequestsBeyondTheBacklogAreServedLater(t *testing.T) {
	const count = 20
	ln := listen(t, cm.WithBacklog(2))
	var dials []func() (*cm.Conn, error)
	for range count {
		dials = append(dials, dialLater(t, ln.Addr().String()))
	}
	for range count {
		closing(next(t, ln).Accept(patient(t), nil))(t)
	}
	for _, dialled := range dials {
		closing(dialled())(t)
	}
}

func TestWrongArgumentsLoseNothing(t *testing.T) {
	ctx, ln := patient(t), listen(t)
	route := closing(cm.Resolve(ctx, ln.Addr().String()))(t)
	_, err := route.Connect(ctx, nil, cm.WithPrivateData(make([]byte, 57)))
	require.ErrorIs(t, err, cm.ErrInvalid)
	require.ErrorContains(t, err, "57 bytes, and the limit of a request is 56")
	_, err = route.Connect(ctx, nil, cm.WithReadDepths(1000, 0))
	require.ErrorContains(t, err, "the device allows 0 to")
	_, err = route.Connect(ctx, nil, cm.WithRetries(8))
	require.ErrorContains(t, err, "the most is 7")
	foreign := closing(cm.Resolve(ctx, ln.Addr().String(), cm.WithDevice(openContext(t, "rxe:"))))(t)
	qp, err := foreign.CreateQP(verbs.QPConfig{})
	require.NoError(t, err)
	_, err = route.Connect(ctx, qp)
	require.ErrorContains(t, err, "belongs to another Context")

	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		conn, err := route.Connect(ctx, nil)
		if assert.NoError(t, err) {
			assert.NoError(t, conn.Close())
		}
	})
	req := next(t, ln)
	_, err = req.Accept(ctx, nil, cm.WithPrivateData(make([]byte, 197)))
	assert.ErrorContains(t, err, "the limit of a reply is 196")
	assert.ErrorContains(t, req.Reject(make([]byte, 149)), "the limit of a rejection is 148")
	assert.ErrorContains(t, req.Answer(nil), "use Accept")
	closing(req.Accept(ctx, nil))(t)
	_, err = req.Accept(ctx, nil)
	assert.ErrorIs(t, err, cm.ErrClosed)
}

func TestBadAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"127.0.0.1":                 "write host:port",
		"::1:7471":                  "[host]:port",
		"127.0.0.1:65536":           "from 0 to 65535",
		"127.0.0.1:0":               "port 0 cannot be dialled",
		"127.0.0.1:":                "port 0 cannot be dialled",
		"127.0.0.1:no-such-service": "nor a service",
		"[fe80::1%no-such-link]:1":  "no interface of this host",
		"":                          "the address is missing",
		"224.0.0.1:1":               "multicast",
	} {
		_, err := cm.Dial(t.Context(), address)
		assert.ErrorIs(t, err, cm.ErrInvalid, address)
		assert.ErrorContains(t, err, want)
	}
	_, err := cm.Listen(t.Context(), "127.0.0.1:0", cm.WithBacklog(0))
	assert.ErrorContains(t, err, "from 1 to 65536")
}

func TestALocalAddress(t *testing.T) {
	ln := listen(t)
	_, server := connect(t, ln, ln.Addr().String(), cm.WithLocalAddr("127.0.0.9:99"))
	assert.Equal(t, "127.0.0.9:99", server.RemoteAddr().String())
}

func TestEachSideHasItsOwnRNRDelay(t *testing.T) {
	ln := listen(t, cm.WithRNRDelay(10*time.Microsecond))
	client, server := connect(t, ln, ln.Addr().String(), cm.WithRNRDelay(400*time.Millisecond))
	for conn, code := range map[*cm.Conn]uint8{server: 1, client: 31} {
		attr, err := conn.QP().Query()
		require.NoError(t, err)
		assert.Equal(t, code, attr.RNRTimer)
	}
}

func TestIBAL(t *testing.T) {
	ibal := []cm.Option{cm.WithProtocol(cm.ProtocolIBAL), cm.WithLayout(cm.LayoutIBAL)}
	ln := listen(t, ibal...)
	client, server := connect(t, ln, ln.Addr().String(), ibal...)
	assert.Equal(t, client.LocalAddr(), server.RemoteAddr())

	// Port 258 has no byte that could pass for an IP version.
	_, err := cm.Dial(patient(t), ln.Addr().String(), ibal[0], cm.WithLocalAddr(":258"))
	var refusal *cm.RejectError
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, cm.ReasonUnsupported, refusal.Reason)
}

func TestACancelledNextLosesNoRequest(t *testing.T) {
	ln := listen(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	_, err := ln.Next(ctx)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	connect(t, ln, ln.Addr().String())
}

func TestCloseWakesNext(t *testing.T) {
	ln := listen(t)
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() {
			_, err := ln.Next(context.Background())
			assert.ErrorIs(t, err, cm.ErrClosed)
		})
	}
	require.NoError(t, ln.Close())
	wg.Wait()
}

func TestOwnQPServesAgainAfterReset(t *testing.T) {
	ln := listen(t)
	hca := openContext(t, "rxe:")
	cq := closing(hca.CreateCQ(verbs.CQConfig{}))(t)
	qp := closing(closing(hca.AllocPD())(t).CreateQP(verbs.QPConfig{SendCQ: cq}))(t)
	for range 3 {
		client, server := connect(t, ln, ln.Addr().String(), cm.WithQP(qp))
		ping(t, client, server)
		require.NoError(t, client.Disconnect(patient(t)))
		_, err := cm.Dial(patient(t), ln.Addr().String(), cm.WithQP(qp))
		require.ErrorContains(t, err, "move it to RESET first")
		require.NoError(t, qp.Modify(verbs.QPAttr{State: verbs.StateReset}, verbs.AttrState))
	}
}

func TestRemovalWakesEveryone(t *testing.T) {
	hca := openContext(t, "rxe:")
	ln := listen(t, cm.WithDevice(hca))
	client, _ := connect(t, ln, ln.Addr().String(), cm.WithDevice(hca))
	dialled := dialLater(t, ln.Addr().String(), cm.WithDevice(hca))
	req := next(t, ln)

	ref, err := iface.Query(hca, faults.Def, iface.V(1, 0))
	require.NoError(t, err)
	defer ref.Release()
	ref.Table.Remove()

	assert.ErrorIs(t, awaitDone(t, client), cm.ErrRemoved)
	_, err = dialled()
	assert.ErrorIs(t, err, cm.ErrRemoved)
	_, err = req.Accept(patient(t), nil)
	assert.ErrorIs(t, err, cm.ErrRemoved)
	_, err = ln.Next(patient(t))
	assert.ErrorIs(t, err, cm.ErrRemoved)
}
