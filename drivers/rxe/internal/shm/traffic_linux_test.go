package shm

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/verbs/driver"
)

// There are more QPs than a short list holds, so that rings and bells keep going idle.
func TestSleepingPortsMissNoWakeUp(t *testing.T) {
	const size = 300 << 10
	r, _, _ := newRig(t)
	local, remote := []*region{r.a.newRegion(size), r.a.newLent(size)}, []*region{r.b.newRegion(size), r.b.newLent(size)}
	var from, to [2 * shortList]*testQP
	for i := range from {
		from[i], to[i] = r.connect(queueDepth)
	}
	random := rand.New(rand.NewPCG(1, 0))
	ops := []driver.Opcode{driver.OpSend, driver.OpWrite, driver.OpRead, driver.OpFetchAdd}
	for range 40 {
		var posted [len(from)][]driver.Status
		for range 20 {
			i := random.IntN(len(from))
			wr := transfer(ops[random.IntN(len(ops))], local[random.IntN(2)], remote[random.IntN(2)], random.IntN(size>>random.IntN(12)))
			switch wr.Op {
			case driver.OpSend:
				to[i].receive(remote[0].sgl(0, size))
			case driver.OpFetchAdd:
				wr.SGL[0].Length = 8
			}
			if random.IntN(2) == 0 {
				wr.Flags = driver.FlagSignaled
				posted[i] = append(posted[i], success)
			}
			from[i].postAsIs(wr)
			if h := []*host{r.a, r.b, nil}[random.IntN(3)]; h != nil {
				h.run()
			}
		}
		r.settle()
		for i, q := range from {
			expect(t, q.sends, posted[i]...)
			require.Equal(t, q.SQ.Tail, q.SQ.Next, "a request was never sent")
		}
	}
	assert.Positive(t, r.a.count.full)
	assert.Zero(t, r.a.count.fallbacks)
}

func TestNothingIsLostToAFullSocket(t *testing.T) {
	r, a, b := newRig(t)
	m, l := r.a.newLent(MinLent), r.a.onlyLink()
	require.NoError(t, unix.SetsockoptInt(l.socket.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 1))
	var err error
	for err == nil {
		_, err = unix.Write(l.socket.fd, make([]byte, 100))
	}
	require.ErrorIs(t, err, unix.EAGAIN)

	r.a.Withdraw(m.File)
	b.receive(nil)
	a.post(inlineSend(""))
	r.settle()
	expect(t, a.sends, success)
	assert.Nil(t, r.b.onlyLink().borrowed[0].mem)
}

func TestRequestWaitsInTheRingForAReceive(t *testing.T) {
	r, a, b := newRig(t)
	m := r.b.newRegion(8)
	a.post(inlineSend("8 bytes."))
	r.settle()
	expect(t, a.sends)
	assert.Positive(t, a.RNRWait())

	b.receive(m.sgl(0, 8))
	r.now += time.Second
	r.settle()
	expect(t, a.sends, success)
	assert.Equal(t, "8 bytes.", string(m.mem))
}

func TestSendThatRanOutOfRNRRetriesIsNeverDelivered(t *testing.T) {
	r, a, b := newRig(t)
	a.Attr.RNRRetries = 0
	a.post(inlineSend(""))
	r.b.run()
	b.receive(nil)
	r.now += time.Second
	r.settle()
	expect(t, a.sends, driver.StatusRNRRetryExceeded)
	expect(t, b.recvs)
}

// Only a QP's later sends take the shortcut, so each case is played as its first too.
func TestShortSendsEndAsOthersDo(t *testing.T) {
	page := os.Getpagesize()
	for name, c := range map[string]struct {
		sgl            func(h *host, m *region) []driver.SGE
		sent, received driver.Status
	}{
		"it fits":        {func(_ *host, m *region) []driver.SGE { return m.sgl(0, 16) }, success, success},
		"two SGEs":       {func(_ *host, m *region) []driver.SGE { return append(m.sgl(0, 3), m.sgl(3, 13)...) }, success, success},
		"no SGE":         {func(*host, *region) []driver.SGE { return nil }, driver.StatusRemoteInvalidRequest, driver.StatusLocalLength},
		"too short":      {func(_ *host, m *region) []driver.SGE { return m.sgl(0, 15) }, driver.StatusRemoteInvalidRequest, driver.StatusLocalLength},
		"beyond the end": {func(_ *host, m *region) []driver.SGE { return m.sgl(0, 2*page+1) }, driver.StatusRemoteOperation, driver.StatusLocalProtection},
		"it faults":      {func(_ *host, m *region) []driver.SGE { return m.sgl(page, 16) }, driver.StatusRemoteOperation, driver.StatusLocalProtection},
		"half faults":    {func(_ *host, m *region) []driver.SGE { return m.sgl(page-8, 16) }, driver.StatusRemoteOperation, driver.StatusLocalProtection},
		"no right to write": {func(h *host, m *region) []driver.SGE {
			other := new(region)
			h.group.Register(&other.Region, &h.pd, m.mem, 0, 0)
			return other.sgl(0, 16)
		}, driver.StatusRemoteOperation, driver.StatusLocalProtection},
		"another PD": {func(h *host, m *region) []driver.SGE {
			other := new(region)
			h.group.Register(&other.Region, new(queue.PD), m.mem, 0, everyRight)
			return other.sgl(0, 16)
		}, driver.StatusRemoteOperation, driver.StatusLocalProtection},
	} {
		t.Run(name, func(t *testing.T) {
			for _, before := range []int{0, 3} {
				r, a, b := newRig(t)
				m := r.b.newRegion(2 * page)
				require.NoError(t, unix.Mprotect(m.mem[page:], unix.PROT_NONE))
				for range before {
					b.receive(m.sgl(100, 8))
					a.post(inlineSend("earlier"))
				}
				b.receive(c.sgl(r.b, m))
				a.post(inlineSend("sixteen bytes..."))
				r.settle()
				earlier := slices.Repeat([]driver.Status{success}, before)
				expect(t, a.sends, append(earlier, c.sent)...)
				expect(t, b.recvs, append(earlier, c.received)...)
				assert.Equal(t, c.received == success, string(m.mem[:16]) == "sixteen bytes...")
			}
		})
	}
}

func TestBytesOfARequestThatFaultedAreNotTakenForAFrame(t *testing.T) {
	r, a, b := newRig(t)
	page := os.Getpagesize()
	m := r.a.newRegion(2 * page)
	require.NoError(t, unix.Mprotect(m.mem[page:], unix.PROT_NONE))
	// After a lap of short frames, the writer trusts what lies ahead of it.
	for a.out == nil || a.out.requests.head < lapLen {
		a.post(driver.SendWR{Op: driver.OpWrite})
		r.settle()
		expect(t, a.sends, success)
	}
	// The payload follows a record and its own header, and has a send where the next
	// frame will start.
	forged := m.mem[line-frameHeader-mediumHeader-shortHeader:]
	native.PutUint64(forged, (frameHeader+shortHeader)<<32|uint64(tagOf(a.out.requests.head+line)))
	putShortHeader(forged[frameHeader:], driver.OpSend, wholeMessage, 0, 0)

	b.receive(nil)
	a.post(driver.SendWR{Op: driver.OpWrite}, driver.SendWR{Op: driver.OpSend, SGL: append(m.sgl(0, line), m.sgl(page, 8)...)})
	r.settle()
	expect(t, b.recvs)
	expect(t, a.sends, success, driver.StatusLocalProtection)
}

func TestSendInvalidatesItsKeyOnlyOnceItIsWhole(t *testing.T) {
	r, a, b := newRig(t)
	const size = 2 * requestLen
	from, to := r.a.newRegion(size), r.b.newRegion(size)
	window := r.b.group.AllocWindow(&r.b.pd, driver.MWType2)
	b.post(driver.SendWR{Op: driver.OpBindMW, Bind: &driver.Bind{MW: window, MR: &to.Region, Length: 8, Access: driver.RemoteRead, RKey: window.Key()}})
	expect(t, b.sends, success)

	b.receive(to.sgl(0, size))
	a.post(driver.SendWR{Op: driver.OpSendInv, SGL: from.sgl(0, size), Imm: window.Key()})
	r.b.run()
	expect(t, b.recvs)
	require.ErrorIs(t, r.b.group.Deregister(&to.Region), driver.ErrBusy, "the window is still bound")

	r.settle()
	expect(t, b.recvs, success)
	assert.True(t, bytes.Equal(from.mem, to.mem))
	assert.NoError(t, r.b.group.Deregister(&to.Region))
}

func TestReceivedSendIsNotFlushedByThePeersNextRequest(t *testing.T) {
	r, a, b := newRig(t)
	b.receive(nil)
	a.postAsIs(inlineSend("")) // unsignaled, so nobody looks for its ACK
	r.settle()
	expect(t, b.recvs, success)

	b.post(driver.SendWR{Op: driver.OpWrite, Flags: driver.FlagInline, Inline: []byte("no key")})
	r.settle()
	expect(t, b.sends, driver.StatusRemoteAccess)
	assert.Equal(t, driver.StateError, a.State)
	expect(t, a.sends)
}

func TestQPsThatRefuseEachOtherCompleteEachRequestOnce(t *testing.T) {
	r, a, b := newRig(t)
	for _, q := range []*testQP{a, b} {
		q.receive(nil)
		q.post(inlineSend("too long"))
	}
	r.settle()
	for _, q := range []*testQP{a, b} {
		assert.Equal(t, driver.StateError, q.State)
		assert.Len(t, poll(q.sends), 1)
		assert.Len(t, poll(q.recvs), 1)
	}
}

// The writes before the atomics move the place at which a poll's quota ends.
func TestAtomicThatWasCarriedOutSucceedsThoughTheResponderThenFails(t *testing.T) {
	for writes := range 3 {
		r, a, b := newRig(t)
		local, remote := r.a.newRegion(8), r.b.newRegion(8)
		clear(remote.mem)
		add := transfer(driver.OpFetchAdd, local, remote, 8)
		add.Operand = 1
		a.postAsIs(make([]driver.SendWR, writes)...)
		a.post(slices.Repeat([]driver.SendWR{add}, 100)...)
		r.b.PollSockets()
		require.True(t, r.b.Poll())
		b.enter(driver.StateError)
		r.settle()
		expect(t, a.sends, slices.Repeat([]driver.Status{success}, int(native.Uint64(remote.mem)))...)
	}
}

func TestWhatAPeerLeftIsTakenAfterItsDeath(t *testing.T) {
	r, a, b := newRig(t)
	a.receive(nil)
	b.receive(nil)
	a.post(inlineSend(""))
	r.b.run()
	b.post(inlineSend(""))
	a.post(inlineSend(""))
	r.b.close()
	r.settle()
	expect(t, a.recvs, success)
	expect(t, a.sends, success, driver.StatusRetryExceeded)
	assert.False(t, r.a.InUse())
}
