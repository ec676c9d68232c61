package rxe_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
)

// slots is a link whose short send queue is under test. Its requests are numbered from 0.
type slots struct {
	link
	t      *testing.T
	depth  int
	posted uint64
}

func forEverySendQueue(t *testing.T, test func(t *testing.T, s *slots)) {
	onBothPaths(t, func(t *testing.T, options string) {
		for _, kind := range []verbs.QPType{verbs.RC, verbs.UC, verbs.UD} {
			t.Run(kind.String(), func(t *testing.T) {
				a, b := newHost(t, options, 4096), newHost(t, options, 4096)
				s := &slots{t: t, link: newLink(t, options, a, b, verbs.QPConfig{Type: kind, SendDepth: 6})}
				s.depth = s.a.Cap().SendDepth
				for range s.b.Cap().RecvDepth {
					expect(t, s.b, b.mr.SGE())
				}
				test(t, s)
			})
		}
	})
}

func (s *slots) tryPost(flags verbs.SendFlags) error {
	_, err := s.a.PostSend(s.addressed(verbs.SendWR{ID: s.posted, Op: verbs.OpSend, Flags: flags, Inline: []byte("slot")}))
	if err == nil {
		s.posted++
	}
	return err
}

// deliver posts n sends, and waits until the peer has them.
func (s *slots) deliver(n int, flags verbs.SendFlags) {
	s.t.Helper()
	for range n {
		require.NoError(s.t, s.tryPost(flags))
		succeeded(s.t, await(s.t, s.b.RecvCQ()))
	}
}

// deliverSignaled is deliver that also waits for a completion, and leaves that in the CQ.
func (s *slots) deliverSignaled(n int) {
	s.t.Helper()
	require.NoError(s.t, s.a.SendCQ().Arm(false))
	s.deliver(n, 0)
	require.NoError(s.t, s.a.SendCQ().WaitNotification(limited(s.t)))
}

// fill checks that exactly so many slots are free, by using them up.
func (s *slots) fill(free int) {
	s.t.Helper()
	for i := range free {
		require.NoError(s.t, s.tryPost(0), "only %d of %d slots are free", i, free)
	}
	require.ErrorIs(s.t, s.tryPost(0), verbs.ErrQueueFull, "more than %d slots are free", free)
}

func (s *slots) poll(id int, want verbs.Status) {
	s.t.Helper()
	wc := pollFor(s.t, s.a.SendCQ())
	require.Equal(s.t, want, wc.Status)
	require.EqualValues(s.t, id, wc.ID)
}

func TestSendSlotIsFreedByPollingItsCompletion(t *testing.T) {
	forEverySendQueue(t, func(_ *testing.T, s *slots) {
		s.deliverSignaled(s.depth)
		s.fill(0)
		for id := range 3 * s.depth {
			s.poll(id, verbs.StatusSuccess)
			s.fill(1)
		}
	})
}

func TestUnsignaledSlotsAreFreedByPollingALaterCompletion(t *testing.T) {
	forEverySendQueue(t, func(_ *testing.T, s *slots) {
		s.deliver(2, verbs.Unsignaled)
		s.deliverSignaled(1)
		s.deliver(s.depth-3, verbs.Unsignaled)
		s.fill(0)
		s.poll(2, verbs.StatusSuccess)
		s.fill(3)
		s.poll(s.depth, verbs.StatusSuccess)
		s.fill(s.depth - 2)
	})
}

func TestUnsignaledSendsAloneFillTheQueueForGood(t *testing.T) {
	forEverySendQueue(t, func(t *testing.T, s *slots) {
		s.deliver(s.depth, verbs.Unsignaled)
		require.Empty(t, pollAll(s.a.SendCQ()))
		s.fill(0)
	})
}

func TestOtherCompletionsFreeNoSendSlot(t *testing.T) {
	forEverySendQueue(t, func(t *testing.T, s *slots) {
		s.deliver(s.depth, verbs.Unsignaled)
		other := must(s.a.PD().CreateQP(verbs.QPConfig{SendCQ: s.a.SendCQ()}))
		require.NoError(t, other.Connect(other.Endpoint()))
		post(t, other, verbs.SendWR{Op: verbs.OpWrite})
		require.Equal(t, other.Num(), succeeded(t, pollFor(t, s.a.SendCQ())).QPN)
		s.fill(0)

		expect(t, s.a, must(s.a.PD().Alloc(4096, verbs.LocalWrite)).SGE())
		back := link{a: s.b, b: s.a}
		if s.ah != nil {
			back = join(t, "", s.b, s.a)
		}
		back.post(t, verbs.SendWR{Op: verbs.OpSend})
		require.Equal(t, verbs.WCRecv, succeeded(t, pollFor(t, s.a.RecvCQ())).Op)
		s.fill(0)
	})
}

func TestResizedCQStillFreesSendSlots(t *testing.T) {
	forEverySendQueue(t, func(t *testing.T, s *slots) {
		s.deliver(1, verbs.Unsignaled)
		s.deliverSignaled(s.depth - 1)
		require.NoError(t, s.a.SendCQ().Resize(2048))
		s.fill(0)
		s.poll(1, verbs.StatusSuccess)
		s.fill(2)
	})
}

func TestFlushedSendKeepsItsSlotUntilPolled(t *testing.T) {
	forEverySendQueue(t, func(t *testing.T, s *slots) {
		moveTo(t, s.a, verbs.StateError)
		require.NoError(t, s.tryPost(verbs.Unsignaled))
		s.fill(s.depth - 1)
		for id := range 2 * s.depth {
			s.poll(id, verbs.StatusFlushed)
			s.fill(1)
		}
	})
}

func TestResetFreesEverySendSlotOnce(t *testing.T) {
	forEverySendQueue(t, func(t *testing.T, s *slots) {
		s.deliverSignaled(s.depth - 2)
		s.deliver(2, verbs.Unsignaled)
		moveTo(t, s.a, verbs.StateReset)
		if s.a.Type() == verbs.UD {
			attr := verbs.QPAttr{State: verbs.StateInit, Port: 1, QKey: verbs.DefaultQKey}
			require.NoError(t, s.a.Modify(attr, verbs.AttrState|verbs.AttrPort|verbs.AttrPKeyIndex|verbs.AttrQKey))
			moveTo(t, s.a, verbs.StateRTR)
			require.NoError(t, s.a.Modify(verbs.QPAttr{State: verbs.StateRTS}, verbs.AttrState|verbs.AttrSendPSN))
		} else {
			moveTo(t, s.b, verbs.StateReset)
			connect(t, s.a, s.b)
			for range 2 * s.depth {
				expect(t, s.b, must(s.b.PD().Register(make([]byte, 8), verbs.LocalWrite)).SGE())
			}
		}
		s.fill(s.depth)

		// Completions from before the reset may be left. They have no slot to free.
		for succeeded(t, pollFor(t, s.a.SendCQ())).ID < uint64(s.depth) {
			s.fill(0)
		}
		s.fill(1)
	})
}
