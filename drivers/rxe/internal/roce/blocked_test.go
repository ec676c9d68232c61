package roce

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/drivers/rxe/internal/timer"
	"github.com/verbena/verbena/verbs/driver"
)

func (h *host) block()   { h.blockedUntil = timer.Never }
func (h *host) unblock() { h.blockedUntil = 0 }

// held returns the headers of what the link has been given and has not yet sent.
func (h *host) held() []wire.Header {
	headers := make([]wire.Header, len(h.out))
	for i, d := range h.out {
		_, err := headers[i].Decode(d.bytes[:len(d.bytes)-wire.ICRCLen])
		require.NoError(h.net.t, err)
	}
	return headers
}

// carry hands what a host has sent straight to its peer, which does not yet run.
func (h *host) carry() {
	for _, d := range h.out {
		h.net.deliver(d)
	}
	h.out = nil
}

func (p *pair) read(size int) driver.SendWR {
	wr := p.write(size)
	wr.Op = driver.OpRead
	return wr
}

func TestBlockedLinkIsGivenNoRequestAndLosesNone(t *testing.T) {
	const size = 100 << 10
	for _, kind := range []driver.QPType{driver.RC, driver.UC} {
		t.Run(kind.String(), func(t *testing.T) {
			p := newPair(t, 1, kind, size, usualAttr())
			sent, _ := p.record(p.a, nil)
			p.a.block()
			p.send(p.qa, p.write(size))
			p.settle()
			assert.Empty(t, p.a.out)
			assert.Empty(t, completions(p.a.cq), "waiting for the link uses up no retry")
			assert.True(t, p.a.Ready())

			p.a.unblock()
			p.blocking = 0.3 // so that it also stops in mid-message
			p.settle()
			assert.Equal(t, []driver.Status{driver.StatusSuccess}, statuses(p.a.cq))
			assert.True(t, bytes.Equal(p.a.mem, p.b.mem))
			assert.Len(t, *sent, size/1024, "each packet is sent once")
		})
	}
}

func TestBlockedLinkHoldsUpReadResponsesAndTheACKBehindThem(t *testing.T) {
	p := newPair(t, 1, driver.RC, 4096, usualAttr())
	answers, _ := p.record(p.b, nil)
	want := bytes.Clone(p.b.mem)
	p.b.block()
	p.send(p.qa, p.read(4096), p.write(0))
	p.run(10 * latency)
	assert.Empty(t, p.b.out)

	p.b.unblock()
	p.settle()
	assert.Equal(t, make([]driver.Status, 2), statuses(p.a.cq))
	assert.Equal(t, want, p.a.mem)
	require.Len(t, *answers, 5)
	assert.Equal(t, wire.Acknowledge, (*answers)[4].Opcode.Operation())
	assert.Zero(t, p.a.count.retransmits)
}

// A program may exit as soon as it sees a receive complete. Its peer must not then
// take the message as lost.
func TestRequestedACKReachesTheLinkInTheRoundOfItsReceive(t *testing.T) {
	send := driver.SendWR{Op: driver.OpSend, Flags: signaled}
	for name, scene := range map[string]func(p *pair){
		"a send": func(p *pair) { p.send(p.qa, send) },
		"a write with immediate data": func(p *pair) {
			p.send(p.qa, driver.SendWR{Op: driver.OpWriteImm, Flags: signaled})
		},
		"a send to a program that has just sent": func(p *pair) {
			p.send(p.qb, driver.SendWR{Op: driver.OpWrite})
			p.settle()
			p.send(p.qa, send)
		},
		"a send to a blocked link": func(p *pair) {
			p.b.block()
			p.send(p.qa, send)
		},
		"a send behind a read that is not yet answered": func(p *pair) {
			p.b.block()
			p.send(p.qa, p.read(4096), send)
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, 1, driver.RC, 4096, usualAttr())
			p.receive(p.qb, 1)
			scene(p)
			requests := p.a.held()
			p.a.carry()
			p.b.Run()
			require.Equal(t, []driver.Status{driver.StatusSuccess}, statuses(p.b.cq))
			answers := p.b.held()
			require.NotEmpty(t, answers)
			ack := answers[len(answers)-1]
			assert.Equal(t, wire.Acknowledge, ack.Opcode.Operation())
			assert.Equal(t, wire.ACK, ack.Syndrome)
			assert.Equal(t, requests[len(requests)-1].PSN, ack.PSN)
		})
	}
}

func TestSendIsAcknowledgedThoughTheReadBehindItHasToWait(t *testing.T) {
	p := newPair(t, 1, driver.RC, 4096, usualAttr())
	p.receive(p.qb, 1)
	p.b.block()
	p.send(p.qa, driver.SendWR{Op: driver.OpSend, Flags: signaled}, p.read(4096))
	p.run(2 * latency)
	require.Equal(t, []driver.Status{driver.StatusSuccess}, statuses(p.b.cq))
	destroy(p.qb)
	p.b.unblock()
	p.settle()
	assert.Equal(t, []driver.Status{driver.StatusSuccess, driver.StatusRetryExceeded}, statuses(p.a.cq))
}

// staleRead completes a read, blocks the responder, and gives it the request again.
func staleRead(t *testing.T) *pair {
	attr := usualAttr()
	attr.InitiatorDepth = 1
	attr.ResponderResources = 1
	p := newPair(t, 1, driver.RC, 4096, attr)
	p.send(p.qa, p.read(8))
	request := p.a.out[0]
	p.settle()
	require.Equal(t, []driver.Status{driver.StatusSuccess}, statuses(p.a.cq))
	p.b.block()
	p.deliver(request)
	return p
}

func TestStaleReadThatWaitsDoesNotTakeTheResourceOfANewOne(t *testing.T) {
	p := staleRead(t)
	p.send(p.qa, p.read(4096))
	p.run(2 * latency)
	p.b.unblock()
	p.settle()
	assert.Equal(t, []driver.Status{driver.StatusSuccess}, statuses(p.a.cq))
	assert.Equal(t, p.b.mem, p.a.mem)
	assert.Empty(t, p.b.events)
}

func TestStaleReadThatOutlivesItsKeyDoesNotEndTheQP(t *testing.T) {
	p := staleRead(t)
	require.NoError(t, p.b.Group.Deregister(p.b.region))
	p.b.unblock()
	p.settle()
	p.send(p.qa, p.write(0))
	p.settle()
	assert.Equal(t, []driver.Status{driver.StatusSuccess}, statuses(p.a.cq))
	assert.Empty(t, p.b.events)
}

func TestMoreReadsThanTheResponderHasResourcesForAreRefused(t *testing.T) {
	attr := usualAttr()
	attr.ResponderResources = 2
	p := newPair(t, 1, driver.RC, 4096, attr)
	p.b.block()
	p.send(p.qa, p.read(8), p.read(8), p.read(8))
	p.run(2 * latency)
	p.b.unblock()
	p.settle()
	assert.Equal(t, []driver.Status{driver.StatusSuccess, driver.StatusSuccess, driver.StatusRemoteInvalidRequest}, statuses(p.a.cq))
}
