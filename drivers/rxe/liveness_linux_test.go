package rxe_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/verbs"
)

// A QP with default options sits out 34 s of silence, and then has used its retries. So
// one that fails with none used has had evidence.

// sharedAddress returns options for devices that share a port. The address is random,
// so that test processes do not meet.
func sharedAddress() string {
	return fmt.Sprintf("addr=127.%d.%d.3,port=%d", 1+rand.IntN(254), rand.IntN(256), 20000+rand.IntN(10000))
}

func (a *actor) kill() {
	require.NoError(a.t, a.cmd.Process.Kill())
	_, err := a.cmd.Process.Wait()
	require.NoError(a.t, err)
}

func failureOf(t *testing.T, qp *verbs.QP) *verbs.QPError {
	t.Helper()
	require.Eventually(t, func() bool { return qp.Err() != nil }, waitLimit, time.Millisecond)
	failure, _ := errors.AsType[*verbs.QPError](qp.Err())
	require.Equal(t, verbs.StatusRetryExceeded, failure.Status)
	return failure
}

func requireKnownDead(t *testing.T, qp *verbs.QP, evidence string) {
	t.Helper()
	failure := failureOf(t, qp)
	assert.Zero(t, failure.Retries)
	assert.Contains(t, failure.Detail, evidence)
}

func (h *host) impair(network faults.Network) {
	ref := must(iface.Query(h.Context, faults.Def, iface.V(1, 0)))
	defer ref.Release()
	ref.Table.Impair(network)
}

func TestIdleQPFailsWhenItsLocalPeerIsKilled(t *testing.T) {
	h, far := newHost(t, "", actorSize), actorProcess(t).open("")
	qp, exact := h.loneQP(verbs.QPConfig{}), h.loneQP(verbs.QPConfig{})
	farQP := far.join(qp)
	far.join(exact, verbs.WithACKTimeout(time.Second))
	expect(t, qp, h.mr.SGE())
	expect(t, qp, h.mr.SGE())
	succeeded(t, ask[verbs.WC](far, "Do", Work{QPN: farQP, Op: verbs.OpSend, Length: 8}))
	far.kill()

	event := must(h.NextEvent(limited(t)))
	assert.Equal(t, verbs.EventQPFatal, event.Type)
	requireKnownDead(t, qp, "process has ended")
	succeeded(t, await(t, qp.RecvCQ()))
	assert.Equal(t, verbs.StatusFlushed, await(t, qp.RecvCQ()).Status)
	assert.NoError(t, exact.Err(), "its owner has chosen a timeout")
}

func TestPeerThatClosesInOrderLeavesAnIdleQPAlone(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		a, b := newHost(t, options, 4096), newHost(t, options, 4096)
		l := newLink(t, options, a, b, verbs.QPConfig{})
		expect(t, l.a, a.mr.SGE())
		post(t, l.b, verbs.SendWR{Op: verbs.OpSend, Flags: verbs.Unsignaled})
		require.NoError(t, b.Close())
		succeeded(t, await(t, l.a.RecvCQ()))
		assert.Never(t, func() bool { return l.a.Err() != nil }, 50*time.Millisecond, time.Millisecond, "the late ACK bounces")
	})
}

func TestSendToADeadPeerFailsOnEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		before, after bool // another device is on the address
		evidence      string
	}{
		"its port is closed":           {evidence: "nothing has its UDP port"},
		"another process has the port": {before: true, evidence: "no such QP"},
		"it has been restarted":        {after: true, evidence: "no such QP"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := "path=udp," + sharedAddress()
			h, far := newHost(t, "path=udp", actorSize), actorProcess(t)
			if c.before {
				newHost(t, options, 4096)
			}
			far.open(options)
			qp, idle := h.loneQP(verbs.QPConfig{}), h.loneQP(verbs.QPConfig{})
			far.join(qp)
			far.join(idle)
			checkTraffic(t, h, qp, far)
			far.kill()
			if c.after {
				newHost(t, options, 4096)
			}
			post(t, qp, verbs.SendWR{Op: verbs.OpWrite})
			assert.Equal(t, verbs.StatusRetryExceeded, await(t, qp.SendCQ()).Status)
			requireKnownDead(t, qp, c.evidence)
			requireKnownDead(t, idle, c.evidence)
		})
	}
}

func TestEvidenceDoesNotShortenAChosenTimeout(t *testing.T) {
	a, b := newHost(t, "path=udp", 4096), actorProcess(t).open("path=udp")
	qp := a.loneQP(verbs.QPConfig{})
	b.join(qp, verbs.WithACKTimeout(10*time.Millisecond), verbs.WithRetries(3))
	b.kill()
	post(t, qp, verbs.SendWR{Op: verbs.OpWrite})
	assert.Equal(t, 3, failureOf(t, qp).Retries)
}

func TestOnlyAQPThatCannotComeUpIsDisowned(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		t.Parallel()
		a, b := newHost(t, options, 4096), newHost(t, options, 4096)
		early, late := a.loneQP(verbs.QPConfig{}), b.loneQP(verbs.QPConfig{})
		require.NoError(t, early.Connect(late.Endpoint()))
		post(t, early, verbs.SendWR{Op: verbs.OpWrite})

		// These begin to wait after it, so it has been asked about by the time that they fail.
		for _, end := range []func(qp *verbs.QP){
			func(qp *verbs.QP) { require.NoError(t, qp.Close()) },
			func(qp *verbs.QP) { moveTo(t, qp, verbs.StateError) },
		} {
			l := newLink(t, options, a, b, verbs.QPConfig{})
			end(l.b)
			post(t, l.a, verbs.SendWR{Op: verbs.OpWrite})
			requireKnownDead(t, l.a, "no such QP")
		}
		require.NoError(t, late.Connect(early.Endpoint()))
		succeeded(t, await(t, early.SendCQ()))
	})
}

// dialAndAccept connects from one host to a listener.
func dialAndAccept(t *testing.T, from *host, ln *cm.Listener, options ...cm.Option) (client, server *cm.Conn) {
	t.Helper()
	dialed := make(chan error, 1)
	go func() {
		var err error
		client, err = cm.Dial(limited(t), ln.Addr().String(), append(options, cm.WithDevice(from.Context))...)
		dialed <- err
	}()
	server = must(must(ln.Next(limited(t))).Accept(limited(t), nil))
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	require.NoError(t, <-dialed)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client, server
}

func (h *host) listen(options ...cm.Option) *cm.Listener {
	ln := must(cm.Listen(context.Background(), "127.0.0.1:0", append(options, cm.WithDevice(h.Context))...))
	h.t.Cleanup(func() { assert.NoError(h.t, ln.Close()) })
	return ln
}

func awaitEnd(t *testing.T, conn *cm.Conn) error {
	t.Helper()
	select {
	case <-conn.Done():
	case <-limited(t).Done():
	}
	return conn.Err()
}

func TestIdleConnectionEndsWhenItsPeerIsKilled(t *testing.T) {
	for _, options := range []string{"", "path=udp", "path=udp," + sharedAddress()} {
		t.Run(options, func(t *testing.T) {
			t.Parallel()
			ln, far := newHost(t, options, 4096).listen(cm.WithKeepAlive(time.Hour)), actorProcess(t).open(options)
			dialed := far.begin("Dial", ln.Addr().String(), new(uint32))
			conn := must(must(ln.Next(limited(t))).Accept(limited(t), nil))
			defer conn.Close()
			require.NoError(t, dialed())
			far.kill()
			assert.ErrorIs(t, awaitEnd(t, conn), syscall.ECONNRESET)
		})
	}
}

func TestKeepAliveLeavesNoTraceAndNoticesSilence(t *testing.T) {
	a, b := newHost(t, "path=udp", 4096), newHost(t, "path=udp", 4096)
	client, server := dialAndAccept(t, a, b.listen(cm.WithKeepAlive(-1)), cm.WithKeepAlive(time.Millisecond), cm.WithACKTimeout(60*time.Millisecond))
	awaitCounter(t, a.Context, "keepalives", 3)
	post(t, client.QP(), verbs.SendWR{ID: 7, Op: verbs.OpWrite})
	assert.EqualValues(t, 7, succeeded(t, await(t, client.QP().SendCQ())).ID)
	awaitCounter(t, a.Context, "keepalives", counter(a.Context, "keepalives")+2)
	assert.Empty(t, pollAll(client.QP().SendCQ()))
	assert.Empty(t, pollAll(server.QP().RecvCQ()))
	assert.Zero(t, counter(b.Context, "keepalives"))
	require.NoError(t, errors.Join(client.Err(), server.Err()))

	a.impair(faults.Network{Loss: 1})
	assert.ErrorIs(t, awaitEnd(t, client), syscall.ETIMEDOUT)
	assert.Contains(t, failureOf(t, client.QP()).Detail, "keepalive")
	assert.ErrorIs(t, awaitEnd(t, server), cm.ErrDisconnected, "a peer that lives is told")
}
