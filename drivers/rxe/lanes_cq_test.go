package rxe_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
)

// manyCQs is enough CQs for a device to spread them over its lanes.
const manyCQs = 12

// spread returns links whose QPs each have a CQ of their own.
func spread(t *testing.T, options string, a, b *host, config verbs.QPConfig) (links []link) {
	for range manyCQs {
		links = append(links, newLink(t, options, a, b, config))
	}
	return links
}

// sharedCQ is a CQ that two QPs complete into: the one that gave it its lane, and
// a guest whose other CQ got its lane from a third.
type sharedCQ struct {
	*verbs.CQ
	t            *testing.T
	owner, guest link
	sends        bool // it is the guest's send CQ, and not its receive CQ
	added        uint64
}

// forEverySharedCQ runs a test on the send CQ and on the receive CQ of several
// guests, since either may be the one in another lane.
func forEverySharedCQ(t *testing.T, test func(t *testing.T, cq *sharedCQ)) {
	onBothPaths(t, func(t *testing.T, options string) {
		for _, queue := range []string{"send", "receive"} {
			a, b := newHost(t, options, 4096), newHost(t, options, 4096)
			owners := spread(t, options, a, b, verbs.QPConfig{})
			for i := 0; i < manyCQs; i += 2 {
				t.Run(fmt.Sprintf("%s/%d", queue, i), func(t *testing.T) {
					config := verbs.QPConfig{SendCQ: owners[i].a.SendCQ(), RecvCQ: owners[i+1].a.SendCQ()}
					cq := &sharedCQ{t: t, owner: owners[i+1], guest: join(t, options, a.loneQP(config), b.loneQP(verbs.QPConfig{}))}
					if queue == "send" {
						cq.sends = true
						cq.owner = owners[i]
					}
					cq.CQ = cq.owner.a.SendCQ()
					test(t, cq)
				})
			}
		}
	})
}

// add causes a completion of l, without polling or arming the CQ. It returns when
// the peer has its own completion.
func (cq *sharedCQ) add(l link, flags verbs.SendFlags) {
	cq.t.Helper()
	from, to := l.b, l.a
	if cq.sends {
		from, to = l.a, l.b
	}
	must(to.PostRecv(verbs.RecvWR{ID: cq.added}))
	post(cq.t, from, verbs.SendWR{ID: cq.added, Op: verbs.OpSend, Flags: flags})
	succeeded(cq.t, await(cq.t, l.b.SendCQ()))
	cq.added++
}

// addFromBoth adds n completions, of the guest and the owner in turn.
func (cq *sharedCQ) addFromBoth(n int) {
	for range n {
		cq.add([]link{cq.guest, cq.owner}[cq.added%2], 0)
	}
}

// takeFromBoth checks that the CQ has what addFromBoth added from an ID on, in each QP's order.
func (cq *sharedCQ) takeFromBoth(from uint64) {
	cq.t.Helper()
	want, got := map[uint32][]uint64{}, map[uint32][]uint64{}
	for id := from; id < cq.added; id++ {
		qpn := []link{cq.guest, cq.owner}[id%2].a.Num()
		want[qpn] = append(want[qpn], id)
		wc := succeeded(cq.t, pollFor(cq.t, cq.CQ))
		got[wc.QPN] = append(got[wc.QPN], wc.ID)
	}
	require.Equal(cq.t, want, got)
	require.Empty(cq.t, pollAll(cq.CQ))
}

func (cq *sharedCQ) checkNotNotified() {
	cq.t.Helper()
	soon, cancel := context.WithTimeout(cq.t.Context(), time.Millisecond)
	defer cancel()
	require.ErrorIs(cq.t, cq.WaitNotification(soon), context.DeadlineExceeded)
}

func TestSharedCQIsPolled(t *testing.T) {
	forEverySharedCQ(t, func(_ *testing.T, cq *sharedCQ) {
		// More than a send queue holds, so polling must free the guest's slots.
		for cq.added <= 2*uint64(cq.guest.a.Cap().SendDepth) {
			from := cq.added
			cq.addFromBoth(50)
			cq.takeFromBoth(from)
		}
	})
}

func TestSharedCQWakesItsWaiter(t *testing.T) {
	forEverySharedCQ(t, func(t *testing.T, cq *sharedCQ) {
		require.NoError(t, cq.Arm(false))
		cq.add(cq.guest, 0)
		require.NoError(t, cq.WaitNotification(limited(t)))
		require.Len(t, pollAll(cq.CQ), 1)

		woken, ctx := make(chan verbs.WC, 1), limited(t)
		for id := cq.added; id < 20; id++ {
			go func() {
				wcs := []verbs.WC{{Status: verbs.StatusGeneral}} // stays if the wait fails
				_, _ = cq.Wait(ctx, wcs)
				woken <- wcs[0]
			}()
			cq.add(cq.guest, 0)
			require.Equal(t, id, succeeded(t, <-woken).ID)
		}
	})
}

func TestSharedCQNotifiesOnlyOfSolicitedAndFailedCompletions(t *testing.T) {
	forEverySharedCQ(t, func(t *testing.T, cq *sharedCQ) {
		require.NoError(t, cq.Arm(true))
		cq.addFromBoth(2)
		cq.takeFromBoth(0)
		cq.checkNotNotified()

		cq.add(cq.guest, verbs.Solicited)
		if !cq.sends { // only the receiver's completion is solicited
			require.NoError(t, cq.WaitNotification(limited(t)))
			require.NoError(t, cq.Arm(true))
		}
		succeeded(t, pollFor(t, cq.CQ))
		cq.checkNotNotified()

		moveTo(t, cq.guest.a, verbs.StateError)
		expect(t, cq.guest.a)
		post(t, cq.guest.a, verbs.SendWR{Op: verbs.OpSend})
		require.NoError(t, cq.WaitNotification(limited(t)))
		require.Equal(t, verbs.StatusFlushed, pollFor(t, cq.CQ).Status)
	})
}

func TestArmingNotifiesOfACompletionThatIsNewerThanTheLastNotification(t *testing.T) {
	forEverySharedCQ(t, func(t *testing.T, cq *sharedCQ) {
		moveTo(t, cq.guest.a, verbs.StateError) // so that each request completes in its post
		flush := func() {
			expect(t, cq.guest.a)
			post(t, cq.guest.a, verbs.SendWR{Op: verbs.OpSend})
		}
		for _, solicitedOnly := range []bool{false, true} {
			flush()
			require.NoError(t, cq.Arm(solicitedOnly))
			require.NoError(t, cq.WaitNotification(limited(t)))
		}
		require.NoError(t, cq.Arm(false))
		cq.checkNotNotified()
		require.Len(t, pollAll(cq.CQ), 2)
	})
}

func TestSharedCQKeepsItsCompletionsWhenResized(t *testing.T) {
	forEverySharedCQ(t, func(t *testing.T, cq *sharedCQ) {
		require.NoError(t, cq.Resize(8))
		cq.addFromBoth(8)
		if !cq.sends { // sends may still be waiting for their ACKs
			require.ErrorIs(t, cq.Resize(2), verbs.ErrInvalid, "it holds more than that")
		}
		require.NoError(t, cq.Resize(40))
		cq.addFromBoth(20)
		require.NoError(t, cq.Resize(28))
		cq.takeFromBoth(0)
	})
}

func TestSharedCQOverrunsAtExactlyItsDepth(t *testing.T) {
	forEverySharedCQ(t, func(t *testing.T, cq *sharedCQ) {
		require.NoError(t, cq.Resize(7))
		hca, depth := cq.guest.a.Context(), cq.Depth()
		overruns := counter(hca, "cq_overruns")
		for range 2 {
			from := cq.added
			cq.addFromBoth(depth)
			cq.takeFromBoth(from)
		}
		require.Equal(t, overruns, counter(hca, "cq_overruns"))

		cq.addFromBoth(depth)
		if cq.sends {
			post(t, cq.guest.a, verbs.SendWR{Op: verbs.OpWrite})
		} else {
			expect(t, cq.guest.a)
			post(t, cq.guest.b, verbs.SendWR{Op: verbs.OpSend})
		}
		repeatUntil(t, "the CQ's event comes", func() bool {
			event, err := hca.NextEvent(limited(t))
			require.NoError(t, err)
			return event.Type == verbs.EventCQError && event.CQ == cq.CQ
		})
		wcs := make([]verbs.WC, 1)
		for polled := 0; ; polled++ {
			if _, err := cq.Poll(wcs); err != nil {
				require.ErrorIs(t, err, verbs.ErrOverrun)
				break
			}
			require.Less(t, polled, depth, "Poll does not tell of the overrun")
		}
	})
}
