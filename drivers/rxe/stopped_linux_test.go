package rxe_test

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
)

// stop returns once every thread of the actor's process has stopped.
func (a *actor) stop() {
	a.t.Helper()
	require.NoError(a.t, a.cmd.Process.Signal(syscall.SIGSTOP))
	var status syscall.WaitStatus
	_, err := syscall.Wait4(a.cmd.Process.Pid, &status, syscall.WUNTRACED, nil)
	require.NoError(a.t, err)
	require.True(a.t, status.Stopped())
}

func (a *actor) resume() {
	a.t.Helper()
	require.NoError(a.t, a.cmd.Process.Signal(syscall.SIGCONT))
}

// patient makes a QP wait for a stopped peer, in all its retries, for longer than waitLimit.
var patient = verbs.WithACKTimeout(waitLimit / 6)

// checkTraffic moves short and long payloads both ways between qp and an actor.
func checkTraffic(t *testing.T, h *host, qp *verbs.QP, far *actor) {
	for _, size := range []int{8, 200_000} {
		sent := scramble(h.mr.Bytes()[:size], byte(size))
		post(t, qp,
			verbs.SendWR{Op: verbs.OpWrite, SGL: sgl(h.mr, 0, size), Remote: far.memory},
			verbs.SendWR{Op: verbs.OpRead, SGL: sgl(h.mr, size, size), Remote: far.memory})
		require.Equal(t, qp.Num(), succeeded(t, await(t, qp.SendCQ())).QPN)
		require.Equal(t, qp.Num(), succeeded(t, await(t, qp.SendCQ())).QPN)
		sameBytes(t, sent, h.mr.Bytes()[size:][:size], "what was read back")
	}
}

// A device that waited a second or two for each of these peers, and then gave
// up, would not get through them before the test gives up.
func TestConnectAndCloseDoNotWaitForStoppedPeers(t *testing.T) {
	const peers = 48
	onBothPaths(t, func(t *testing.T, options string) {
		h, stopped := newHost(t, options, actorSize), actorProcess(t)
		var endpoints []verbs.Endpoint
		for range peers {
			endpoints = append(endpoints, ask[verbs.Endpoint](stopped.open(options), "NewQP", None{}))
		}
		stopped.stop()

		var qps []*verbs.QP
		repeatUntil(t, "a QP is connected to each stopped device", func() bool {
			qp := h.newQP(verbs.QPConfig{})
			require.NoError(t, qp.Connect(endpoints[len(qps)], patient))
			post(t, qp, verbs.SendWR{Op: verbs.OpSend, SGL: sgl(h.mr, 500_000, 10_000)})
			qps = append(qps, qp)
			return len(qps) == peers
		})
		healthy, qp := actorProcess(t).open(options), h.newQP(verbs.QPConfig{})
		healthy.join(qp)
		checkTraffic(t, h, qp, healthy)

		repeatUntil(t, "half of the QPs are closed", func() bool {
			require.NoError(t, qps[0].Close())
			qps = qps[1:]
			return len(qps) == peers/2
		})
		checkTraffic(t, h, qp, healthy)
		require.NoError(t, h.mr.Close())
		require.NoError(t, h.Close())
	})
}

func TestTrafficPassesAStoppedPeerAndResumesWithIt(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		// The QPs share a CQ, and so a lane.
		h := newHost(t, options, actorSize)
		toStopped, toHealthy := h.newQP(verbs.QPConfig{}), h.newQP(verbs.QPConfig{})
		stopped, healthy := actorProcess(t).open(options), actorProcess(t).open(options)
		stopped.join(toStopped, patient)
		healthy.join(toHealthy)
		stopped.stop()

		// More than a ring or a socket holds, from memory that is lent and that is copied.
		const requests = 12
		sources := []*verbs.MR{must(h.pd.Alloc(actorSize, 0)), must(h.pd.Register(make([]byte, actorSize), 0))}
		for i, mr := range sources {
			scramble(mr.Bytes(), byte(i))
		}
		for i := range requests {
			post(t, toStopped, verbs.SendWR{ID: uint64(i), Op: verbs.OpWrite, SGL: []verbs.SGE{sources[i%2].SGE()}, Remote: stopped.memory})
		}
		checkTraffic(t, h, toHealthy, healthy)

		soon, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := h.cq.Wait(soon, make([]verbs.WC, 1))
		require.ErrorIs(t, err, context.DeadlineExceeded)

		stopped.resume()
		for i := range requests {
			require.EqualValues(t, i, succeeded(t, await(t, h.cq)).ID)
		}
		sameBytes(t, sources[1].Bytes(), stopped.bytes(0, actorSize), "the last write")
		checkTraffic(t, h, toStopped, stopped)
	})
}

func TestConnectionMadeToAStoppedPeerWorksOnceItResumes(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		h, far := newHost(t, options, actorSize), actorProcess(t).open(options)
		qp, endpoint := h.newQP(verbs.QPConfig{}), ask[verbs.Endpoint](far, "NewQP", None{})
		far.tell("Connect", Wiring{QPN: endpoint.QPN, Peer: qp.Endpoint()})
		far.tell("Receive", Work{QPN: endpoint.QPN, Length: 100})
		far.stop()
		require.NoError(t, qp.Connect(endpoint, patient))
		post(t, qp, verbs.SendWR{Op: verbs.OpSend, Inline: []byte("early")})

		far.resume()
		succeeded(t, await(t, h.cq))
		require.Equal(t, "early", string(far.bytes(0, int(succeeded(t, far.next()).Len))))
		far.awaitPath(qp)
		checkTraffic(t, h, qp, far)
	})
}
