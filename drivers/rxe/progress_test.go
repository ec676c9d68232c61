package rxe_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
)

// The reader is another process, so it cannot run this one's rounds.
func TestCallerWhoPollsAndLeavesDoesNotStallAPeersReads(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		h, reader := newHost(t, options, longRead), actorProcess(t).open(options)
		qpn := reader.join(h.newQP(verbs.QPConfig{}))
		for seed := range byte(10) {
			scramble(h.mr.Bytes(), seed)
			for range 100 { // enough to take the lease
				require.Empty(t, pollAll(h.cq))
			}
			succeeded(t, ask[verbs.WC](reader, "Do", Work{QPN: qpn, Op: verbs.OpRead, Length: longRead, Remote: h.mr.Remote()}))
			sameBytes(t, h.mr.Bytes(), reader.bytes(0, longRead), "what was read")
			// The race detector cannot see that the read is over. This takes each lane's lock.
			counter(h.Context, "progress_rounds")
		}
	})
}

// longRead takes its responder more than one round.
const longRead = 256 << 10

// A device's goroutines wait for descriptors, so the clock of its bubble never moves.
func TestWorkIsFinishedWhileTheClockStandsStill(t *testing.T) {
	const size, requests = 4 << 20, 4
	onBothPaths(t, func(t *testing.T, options string) {
		synctest.Test(t, func(t *testing.T) {
			a, b := newHost(t, options, size), newHost(t, options, size)
			for _, kind := range []verbs.QPType{verbs.RC, verbs.UC} {
				l := newLink(t, options, a, b, verbs.QPConfig{Type: kind})
				// A timer that is running keeps the lane's alarm set.
				idle := join(t, "path=udp", a.loneQP(verbs.QPConfig{SendCQ: l.a.SendCQ()}), b.loneQP(verbs.QPConfig{}))
				idle.post(t, verbs.SendWR{Op: verbs.OpSend, Flags: verbs.Unsignaled})
				for range requests {
					require.NoError(t, l.a.SendCQ().Arm(false))
					l.post(t, verbs.SendWR{Op: verbs.OpWrite, SGL: sgl(a.mr, 0, size), Remote: b.mr.Remote()})
					require.NoError(t, l.a.SendCQ().WaitNotification(t.Context()))
					succeeded(t, pollFor(t, l.a.SendCQ()))
				}
			}
		})
	})
}
