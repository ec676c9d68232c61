package shm

import (
	"encoding/binary"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/shmem"
	"github.com/verbena/verbena/verbs/driver"
)

func TestSlotIsReusedAndItsPagesAreFreed(t *testing.T) {
	for _, op := range []driver.Opcode{driver.OpWrite, driver.OpRead} {
		t.Run(op.String(), func(t *testing.T) {
			r, a, _ := newRig(t)
			local, remote, l := r.a.newRegion(slotLen), r.b.newRegion(slotLen), r.a.onlyLink()
			for range 3 {
				require.True(t, a.Open())
				a.post(transfer(op, local, remote, slotLen))
				r.settle()
				expect(t, a.sends, success)
				require.Positive(t, residentPages(t, l.slot(0, 0)))

				a.FallBack(false)
				r.settle()
				require.Zero(t, residentPages(t, l.slot(0, 0)))
			}
			assert.Len(t, l.senders, 1)
		})
	}
}

func TestOnlyAFewRingsAreWide(t *testing.T) {
	r, _, _ := newRig(t)
	local, remote := r.a.newRegion(slotLen), r.b.newRegion(slotLen)
	stream := func() *testQP {
		a, _ := r.connect(queueDepth)
		a.post(transfer(driver.OpWrite, local, remote, slotLen))
		r.settle()
		expect(t, a.sends, success)
		return a
	}
	var last *testQP
	for range maxWideRings {
		last = stream()
		require.Equal(t, requestLen, last.out.requests.extent)
	}
	require.Equal(t, narrowExtent, stream().out.requests.extent)
	last.End()
	require.Equal(t, requestLen, stream().out.requests.extent)
}

// The peer is not woken for these, and catches up with the next request.
func TestSlotsOfQuietlyClosedChannelsAreReused(t *testing.T) {
	r, a, _ := newRig(t)
	for range 20 {
		require.True(t, a.Open())
		a.post(driver.SendWR{Op: driver.OpWrite})
		r.settle()
		expect(t, a.sends, success)
		a.FallBack(false)
	}
	assert.Len(t, r.a.onlyLink().senders, 2)
}

// A program that calls mlockall has such pages.
func TestSlotIsReusedThoughItsPagesAreLocked(t *testing.T) {
	r, a, _ := newRig(t)
	r.connect(1)
	l := r.a.onlyLink()
	require.NoError(t, unix.Mlock(l.slot(0, 0)[:os.Getpagesize()]))
	for range 3 {
		require.True(t, a.Open())
		a.post(driver.SendWR{Op: driver.OpWrite})
		r.settle()
		expect(t, a.sends, success)
		a.FallBack(false)
		r.settle()
	}
	assert.Len(t, l.senders, 1)
}

func TestLinkEndsWithChoresAndTimersPending(t *testing.T) {
	r, a, b := newRig(t)
	local := r.a.newLendable(loanSize)
	a.post(driver.SendWR{Op: driver.OpSend, SGL: local.sgl(0, loanSize)})
	r.b.run()
	require.NotEmpty(t, r.b.chores, "a file waits to be mapped")
	require.True(t, b.in.rnrTimer.Running())

	b.Disconnect()
	r.settle()
	r.now = r.b.timers.Deadline()
	r.settle()
	assert.True(t, a.fellBack)
	for _, h := range []*host{r.a, r.b} {
		assert.False(t, h.Poll())
		assert.False(t, h.InUse())
		assert.Empty(t, h.rings.sources)
		assert.Empty(t, h.bells.sources)
	}
}

// The lane's next owner may have that address by now.
func TestLinkThatIsDeadWhenItIsAcceptedFailsNoQP(t *testing.T) {
	r := newUnlinkedRig(t)
	a, _ := r.connect(queueDepth)
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|socketFlags, 0)
	require.NoError(t, err)
	shmem.CloseFD(fds[0])
	mem, file, err := shmem.New("test-link", linkLen)
	require.NoError(t, err)
	shmem.CloseFD(file)
	l := newLink(r.a.Port, socket{fds[1], os.Getpid()}, mem, 1)
	l.theirs.joined.Store(1)
	require.True(t, r.a.add(l, r.b.Address))

	a.post(driver.SendWR{Op: driver.OpWrite})
	r.settle()
	assert.True(t, a.fellBack)
	expect(t, a.sends)
}

func (h *host) listen() (l *Listener) {
	l = Listen(0)
	require.NotNil(h.rig.t, l)
	h.rig.unlocked(func() { l.Add(h.Port) })
	h.rig.t.Cleanup(func() { h.rig.unlocked(l.Close) })
	return l
}

// acceptAll does not wait for the listener's goroutine.
func (r *rig) acceptAll(l *Listener) {
	r.unlocked(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.accept()
	})
}

func TestMoreQPsThanALinkHasSlots(t *testing.T) {
	r := newUnlinkedRig(t)
	near, far := r.a.listen(), r.b.listen()
	qps := make([]*testQP, slots+10)
	for i := range qps {
		qps[i], _ = r.connect(1)
		r.unlocked(func() { near.Dial(r.a.Port, r.b.Address) })
	}
	r.acceptAll(far)
	for _, q := range qps {
		q.post(driver.SendWR{Op: driver.OpWrite})
	}
	r.settle()
	for _, q := range qps {
		expect(t, q.sends, success)
	}
	assert.Len(t, r.b.links, 2)

	for _, q := range qps {
		q.Disconnect()
	}
	r.settle()
	assert.Empty(t, r.a.peers)
	assert.False(t, r.b.InUse())
}

// The kinds of attachment to a greeting.
const (
	rightFile = iota
	noFile
	twoFiles
	shortFile
	unsealedFile
	attachments
)

func attachment(t *testing.T, kind uint8) []byte {
	size := linkLen
	if kind == shortFile {
		size -= grain
	}
	fd, err := unix.MemfdCreate("test-link", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	require.NoError(t, err)
	t.Cleanup(func() { shmem.CloseFD(fd) })
	require.NoError(t, unix.Ftruncate(fd, int64(size)))
	if kind != unsealedFile {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
		require.NoError(t, err)
	}
	switch kind {
	case noFile:
		return nil
	case twoFiles:
		return unix.UnixRights(fd, fd)
	}
	return unix.UnixRights(fd)
}

func FuzzGreeting(f *testing.F) {
	right := make([]byte, binary.Size(greeting{}))
	for kind := range uint8(attachments) {
		f.Add(right, kind)
	}
	f.Add([]byte{}, uint8(noFile))
	f.Add(right[1:], uint8(rightFile))
	f.Add([]byte("a greeting from a lane that does not exist"), uint8(rightFile))
	f.Add(append(right, "and more"...), uint8(rightFile))
	f.Fuzz(func(t *testing.T, hello []byte, kind uint8) {
		hello = hello[:min(len(hello), 1000)]
		kind %= attachments
		r := newUnlinkedRig(t)
		near, far := r.a.listen(), r.b.listen()
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|socketFlags, 0)
		require.NoError(t, err)
		stranger := socket{fd: fd}
		defer stranger.close()
		require.NoError(t, unix.Connect(fd, far.socketName(r.b.Address)))
		r.acceptAll(far)
		if len(hello) > 0 {
			require.NoError(t, unix.Sendmsg(fd, hello, attachment(t, kind), nil, 0))
			r.acceptAll(far)
		}
		valid := kind == rightFile && len(hello) >= len(right)
		assert.Equal(t, valid, r.b.InUse())
		assert.Equal(t, !valid && len(hello) > 0, stranger.hasHungUp())

		a, _ := r.connect(1)
		r.unlocked(func() { near.Dial(r.a.Port, r.b.Address) })
		r.acceptAll(far)
		a.post(driver.SendWR{Op: driver.OpWrite})
		r.settle()
		expect(t, a.sends, success)
	})
}
