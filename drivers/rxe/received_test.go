package rxe_test

import (
	"io"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/verbs"
)

// On an adapter, a receive's completion means that the ACK has left. So whatever
// either end does next, the sender's completion is a success.

// lastWords are requests that are posted together, of which the receiver polls the first few.
type lastWords struct {
	name             string
	op               verbs.Opcode
	size             int
	posted, received int
}

var everyLastWords = []lastWords{
	{"short", verbs.OpSend, 8, 1, 1},
	{"long", verbs.OpSend, 200_000, 1, 1},
	{"with immediate", verbs.OpSendImm, 300, 1, 1},
	{"write with immediate", verbs.OpWriteImm, 20_000, 1, 1},
	{"one of several short", verbs.OpSend, 8, 5, 2},
	{"one of several long", verbs.OpSend, 200_000, 5, 2},
}

// converse has the actor answer a message. A device may then hold its next ACK
// back, to send it with the next answer.
func converse(t *testing.T, qp *verbs.QP, far *actor, qpn uint32) {
	far.tell("Receive", Work{QPN: qpn})
	expect(t, qp)
	post(t, qp, verbs.SendWR{Op: verbs.OpSend})
	succeeded(t, far.next())
	succeeded(t, ask[verbs.WC](far, "Do", Work{QPN: qpn, Op: verbs.OpSend}))
	succeeded(t, await(t, qp.SendCQ()))
	succeeded(t, await(t, qp.SendCQ()))
}

// deliver returns once the actor has received the messages and left.
func (w lastWords) deliver(t *testing.T, h *host, qp *verbs.QP, far *actor, qpn uint32, how string) {
	converse(t, qp, far, qpn)
	var wrs []verbs.SendWR
	for i := range w.posted {
		far.tell("Receive", Work{QPN: qpn, Offset: i * w.size, Length: w.size})
		wrs = append(wrs, verbs.SendWR{ID: uint64(i), Op: w.op, SGL: sgl(h.mr, 0, w.size), Remote: far.memory})
	}
	left := far.begin("Leave", Departure{QPN: qpn, After: w.received, How: how}, &None{})
	far.counter("rx_packets") // by its answer, the earlier call has arrived
	post(t, qp, wrs...)
	if how == byExit {
		require.ErrorIs(t, left(), io.ErrUnexpectedEOF)
		require.NoError(t, far.cmd.Wait())
		return
	}
	require.NoError(t, left())
}

func (w lastWords) checkSucceeded(t *testing.T, qp *verbs.QP) {
	for i := range w.received {
		require.EqualValues(t, i, succeeded(t, await(t, qp.SendCQ())).ID)
	}
}

// forEveryLastWords runs a test on both paths, with the receiver in another
// process and, if it can be, in this one.
func forEveryLastWords(t *testing.T, needsProcess bool, test func(t *testing.T, w lastWords, h *host, far *actor)) {
	onBothPaths(t, func(t *testing.T, options string) {
		for _, w := range everyLastWords {
			t.Run(w.name+"/two processes", func(t *testing.T) {
				test(t, w, newHost(t, options, w.size), actorProcess(t).open(options))
			})
			if needsProcess {
				continue
			}
			t.Run(w.name+"/one process", func(t *testing.T) {
				test(t, w, newHost(t, options, w.size), actorGoroutine(t).open(options))
			})
		}
	})
}

func TestReceivedSendSucceedsThoughTheReceiverLeaves(t *testing.T) {
	for _, how := range []string{byExit, byClosingQP, byResettingQP, byClosingDevice} {
		t.Run(how, func(t *testing.T) {
			forEveryLastWords(t, how == byExit, func(t *testing.T, w lastWords, h *host, far *actor) {
				qp := h.newQP(verbs.QPConfig{})
				w.deliver(t, h, qp, far, far.join(qp), how)
				w.checkSucceeded(t, qp)
			})
		})
	}
}

func TestReceivedSendSucceedsThoughTheReceiverDisconnects(t *testing.T) {
	forEveryLastWords(t, false, func(t *testing.T, w lastWords, h *host, far *actor) {
		qp := h.newQP(verbs.QPConfig{})
		address := netip.AddrPortFrom(qp.Endpoint().GID.Addr(), 0)
		listener := must(cm.Listen(limited(t), address.String(), cm.WithDevice(h.Context)))
		defer listener.Close()
		var qpn uint32
		dialed := far.begin("Dial", listener.Addr().String(), &qpn)
		conn := must(must(listener.Next(limited(t))).Accept(limited(t), qp))
		defer conn.Close()
		require.NoError(t, dialed())
		far.awaitPath(qp)

		w.deliver(t, h, qp, far, qpn, byDisconnecting)
		w.checkSucceeded(t, qp)
	})
}

func TestReceivedSendSucceedsThoughTheSenderThenFlushes(t *testing.T) {
	forEveryLastWords(t, false, func(t *testing.T, w lastWords, h *host, far *actor) {
		qp := h.newQP(verbs.QPConfig{})
		w.deliver(t, h, qp, far, far.join(qp), byStaying)
		moveTo(t, qp, verbs.StateError)
		w.checkSucceeded(t, qp)
	})
}
