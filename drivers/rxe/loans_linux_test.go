package rxe_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/verbs"
)

// Mappings lists the regions and rings that the process has mapped, as "inode name".
func (*Actor) Mappings(_ None, files *[]string) error {
	for line := range strings.Lines(string(must(os.ReadFile("/proc/self/maps")))) {
		if strings.Contains(line, "verbena-region") || strings.Contains(line, "verbena-ring") {
			*files = append(*files, strings.Join(strings.Fields(line)[4:6], " "))
		}
	}
	slices.Sort(*files)
	*files = slices.Compact(*files)
	return nil
}

// Confine gives up root, and with it CAP_SYS_PTRACE. Only a process that is
// dumpable then lets others of its user open its descriptors.
func (*Actor) Confine(dumpable uintptr, _ *None) error {
	const nobody = 65534
	if os.Geteuid() == 0 {
		if err := errors.Join(syscall.Setgid(nobody), syscall.Setuid(nobody)); err != nil {
			return err
		}
	}
	return unix.Prctl(unix.PR_SET_DUMPABLE, dumpable, 0, 0, 0)
}

// tenant is an actor's process, with the mappings that it had before it had a peer.
type tenant struct {
	*actor
	own []string
}

func newTenant(a *actor, seed byte) tenant {
	a.open("path=auto").tell("Fill", seed)
	return tenant{actor: a, own: ask[[]string](a, "Mappings", None{})}
}

// gained returns the mappings with that in their name which came with a peer.
func (p tenant) gained(name string) []string {
	return slices.DeleteFunc(ask[[]string](p.actor, "Mappings", None{}), func(file string) bool {
		return slices.Contains(p.own, file) || !strings.Contains(file, name)
	})
}

func (p tenant) awaitNothingGained() {
	p.t.Helper()
	var left []string
	defer func() { assert.Empty(p.t, left) }()
	repeatUntil(p.t, "the rings and loans are gone", func() bool {
		left = p.gained("verbena-")
		return len(left) == 0
	})
}

// introduce connects a new QP of each, and returns their numbers.
func introduce(a, b tenant) (uint32, uint32) {
	atA, atB := ask[verbs.Endpoint](a.actor, "NewQP", None{}), ask[verbs.Endpoint](b.actor, "NewQP", None{})
	a.tell("Connect", Wiring{QPN: atA.QPN, Peer: atB})
	b.tell("Connect", Wiring{QPN: atB.QPN, Peer: atA})
	return atA.QPN, atB.QPN
}

// A long payload goes from the start of one region to the middle of the other.
const longPayload, middle = 100_000, actorSize / 2

func (p tenant) writeTo(other tenant, qpn uint32) {
	p.t.Helper()
	work := Work{QPN: qpn, Op: verbs.OpWrite, Length: longPayload, Remote: other.memory.Slice(middle, longPayload)}
	succeeded(p.t, ask[verbs.WC](p.actor, "Do", work))
	sameBytes(p.t, p.bytes(0, longPayload), other.bytes(middle, longPayload), "what was written")
}

func (p tenant) lendTo(other tenant, qpn uint32) {
	p.t.Helper()
	before := p.counter("shm_payloads_lent")
	repeatUntil(p.t, "a payload is lent", func() bool {
		p.writeTo(other, qpn)
		return p.counter("shm_payloads_lent") > before
	})
	require.NotEmpty(p.t, other.gained("verbena-region"))
	require.NotEmpty(p.t, other.gained("verbena-ring"))
}

func TestLoansAndRingsEndWithTheLastQP(t *testing.T) {
	for _, how := range []string{byClosingQP, byClosingDevice, byExit} {
		t.Run("one side "+how, func(t *testing.T) {
			t.Parallel()
			leaver, stayer := newTenant(actorProcess(t), 1), newTenant(actorProcess(t), 2)
			first, _ := introduce(leaver, stayer)
			last, atStayer := introduce(leaver, stayer)
			leaver.lendTo(stayer, first)
			leaver.tell("Leave", Departure{QPN: first, How: byClosingQP})
			leaver.lendTo(stayer, last)
			stayer.lendTo(leaver, atStayer)

			// The stayer closes nothing, and is both a lender and a borrower.
			err := leaver.begin("Leave", Departure{QPN: last, How: how}, &None{})()
			if how != byExit {
				require.NoError(t, err)
				leaver.awaitNothingGained()
			}
			stayer.awaitNothingGained()
		})
	}
}

func TestLoansAndRingsReturnWithTheNextQP(t *testing.T) {
	t.Parallel()
	a, b := newTenant(actorProcess(t), 1), newTenant(actorProcess(t), 2)
	for round := range byte(4) {
		a.tell("Fill", 10+round)
		atA, atB := introduce(a, b)
		a.lendTo(b, atA)
		b.lendTo(a, atB)
		a.tell("Leave", Departure{QPN: atA, How: byClosingQP})
		b.tell("Leave", Departure{QPN: atB, How: byClosingQP})
		if round%2 == 1 { // in the other rounds, the next QP meets the teardown
			a.awaitNothingGained()
			b.awaitNothingGained()
		}
	}
}

func confined(t *testing.T, dumpable uintptr, seed byte) tenant {
	a := actorProcess(t)
	if err := a.begin("Confine", dumpable, &None{})(); err != nil {
		t.Skipf("cannot become an unprivileged user: %v", err)
	}
	return newTenant(a, seed)
}

func TestNothingIsLentToAPeerThatCouldNotTakeIt(t *testing.T) {
	private, open := confined(t, 0, 1), confined(t, 1, 2)
	atPrivate, atOpen := introduce(private, open)
	// Loans the other way are allowed. By the first, both have had time to meet.
	open.lendTo(private, atOpen)

	for round := range byte(10) {
		private.tell("Fill", 10+round)
		want := private.bytes(0, longPayload)
		private.writeTo(open, atPrivate)

		open.tell("Receive", Work{QPN: atOpen, Length: longPayload})
		succeeded(t, ask[verbs.WC](private.actor, "Do", Work{QPN: atPrivate, Op: verbs.OpSend, Length: longPayload}))
		succeeded(t, open.next())
		sameBytes(t, want, open.bytes(0, longPayload), "what was sent")

		read := Work{QPN: atOpen, Op: verbs.OpRead, Offset: longPayload, Length: longPayload, Remote: private.memory}
		succeeded(t, ask[verbs.WC](open.actor, "Do", read))
		sameBytes(t, want, open.bytes(longPayload, longPayload), "what was read")
	}
	assert.Empty(t, open.gained("verbena-region"))
	assert.Zero(t, private.counter("shm_payloads_lent"))
	assert.Positive(t, open.counter("shm_frames_received"), "payloads are copied through the ring")
}

// takeBack is a call after which the sender's buffers are its own again.
type takeBack struct {
	name string
	call func(t *testing.T, qp *verbs.QP, mr *verbs.MR) error
	// alone says that the QP is the last to its peer.
	alone bool
}

func closeQP(_ *testing.T, qp *verbs.QP, _ *verbs.MR) error { return qp.Close() }

var takeBacks = []takeBack{
	{name: "region closed", call: func(_ *testing.T, _ *verbs.QP, mr *verbs.MR) error { return mr.Close() }},
	{name: "QP closed", call: closeQP},
	{name: "last QP closed", call: closeQP, alone: true},
	{name: "QP drained", call: func(t *testing.T, qp *verbs.QP, _ *verbs.MR) error { return qp.Drain(limited(t)) }},
	{name: "QP reset", call: func(_ *testing.T, qp *verbs.QP, _ *verbs.MR) error {
		return qp.Modify(verbs.QPAttr{State: verbs.StateReset}, verbs.AttrState)
	}},
	{name: "device closed", call: func(_ *testing.T, qp *verbs.QP, _ *verbs.MR) error { return qp.Context().Close() }},
}

// What the receiver is doing while the sender takes its buffers back.
const (
	whileCopying  = "receiver running"
	whileStopped  = "receiver stopped"
	whileNotReady = "no receive yet"
)

func TestBytesWrittenAfterABufferIsTakenBackAreNeverReceived(t *testing.T) {
	t.Parallel()
	onBothPaths(t, func(t *testing.T, options string) {
		for _, back := range takeBacks {
			for _, while := range []string{whileCopying, whileStopped, whileNotReady} {
				t.Run(back.name+"/"+while, func(t *testing.T) {
					t.Parallel()
					back.play(t, options, while)
				})
			}
		}
	})
}

func (back takeBack) play(t *testing.T, options, while string) {
	const messages, size = 8, 64 << 10
	h, far := newHost(t, options, messages*size), actorProcess(t).open(options)
	memory := scramble(h.mr.Bytes(), 1)
	original := slices.Clone(memory)
	qp := h.newQP(verbs.QPConfig{})
	qpn := far.join(qp)
	if !back.alone {
		far.join(h.newQP(verbs.QPConfig{}))
	}
	repeatUntil(t, "a payload is lent", func() bool {
		post(t, qp, verbs.SendWR{Op: verbs.OpWrite, SGL: sgl(h.mr, 1, size), Remote: far.memory})
		succeeded(t, await(t, h.cq))
		return !sharesMemory(options) || counter(h.Context, "shm_payloads_lent") > 0
	})
	receive := func() {
		for i := range messages {
			far.tell("Receive", Work{QPN: qpn, Offset: i * size, Length: size})
		}
	}

	if while != whileNotReady {
		receive()
	}
	if while == whileStopped {
		far.stop()
	}
	for i := range messages {
		post(t, qp, verbs.SendWR{Op: verbs.OpSend, SGL: sgl(h.mr, i*size, size)})
	}
	if while == whileNotReady {
		repeatUntil(t, "the receiver is not ready", func() bool { return far.counter("rnr_naks_sent") > 0 })
	}
	require.NoError(t, back.call(t, qp, h.mr))
	scramble(memory, 2)
	if next, err := h.pd.Alloc(len(memory), everyRight); err == nil { // it may get the closed region's pages
		scramble(next.Bytes(), 3)
	}
	switch while {
	case whileStopped:
		far.resume()
	case whileNotReady:
		receive()
	}

	// The messages need not arrive, so no event marks their end. But a receiver
	// that has served a newcomer has had its turn at them.
	newcomer := newHost(t, options, 4096).newQP(verbs.QPConfig{})
	far.join(newcomer)
	post(t, newcomer, verbs.SendWR{Op: verbs.OpWrite})
	succeeded(t, await(t, newcomer.SendCQ()))
	wcs := ask[[]verbs.WC](far, "Drain", qpn)
	require.Len(t, wcs, messages)
	for _, wc := range wcs {
		if wc.Err() == nil {
			require.EqualValues(t, size, wc.Len)
			sameBytes(t, original[wc.ID:][:size], far.bytes(int(wc.ID), size), "a message that was received")
		}
	}
}
