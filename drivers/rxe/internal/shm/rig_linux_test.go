package shm

import (
	"math/rand/v2"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/drivers/rxe/internal/timer"
	"github.com/verbena/verbena/internal/shmem"
	"github.com/verbena/verbena/verbs/driver"
)

const (
	remoteRights = driver.RemoteRead | driver.RemoteWrite | driver.RemoteAtomic
	everyRight   = remoteRights | driver.LocalWrite | driver.WindowBind
	queueDepth   = 256
	firstPSN     = 1<<24 - 20 // so that it soon wraps around
	success      = driver.StatusSuccess
)

// rig is two ports, for which the test is the lanes. It has no packet path, and a clock
// that moves only when told. A port runs only when its peer has woken it, so a wake-up
// that is lost leaves a request incomplete.
type rig struct {
	t    *testing.T
	mu   sync.Mutex // the lock of both ports, which the test holds except during chores
	now  time.Duration
	a, b *host
}

type host struct {
	*Port
	rig    *rig
	group  queue.Group
	pd     queue.PD
	timers timer.Set
	woken  bool
	lastQP uint32
}

func newUnlinkedRig(t *testing.T) *rig {
	r := &rig{t: t}
	r.a = r.newHost(1)
	r.b = r.newHost(2)
	r.mu.Lock()
	t.Cleanup(func() {
		r.a.close()
		r.b.close()
		r.mu.Unlock()
	})
	return r
}

// newRig returns two ports with a link, and a QP of each that is connected to the other.
func newRig(t *testing.T) (r *rig, a, b *testQP) {
	r = newUnlinkedRig(t)
	a, b = r.connect(queueDepth)
	r.link()
	return r, a, b
}

func (r *rig) newHost(port uint16) *host {
	h := &host{rig: r}
	h.group.Shared = new(queue.Shared)
	h.group.SetMTU(driver.MTU1024)
	h.timers.Clock = func() time.Duration { return r.now }
	// The address only names a Unix socket, which no other process may have.
	pid := os.Getpid()
	addr := netip.AddrFrom4([4]byte{127, 128 | byte(pid>>16), byte(pid >> 8), byte(pid)})
	h.Port = NewPort(Config{
		Address: Address{Device: netip.AddrPortFrom(addr, port)}, Lock: &r.mu, Timers: &h.timers,
		Ready: func() { h.woken = true }, ChoresDue: func() {},
	})
	return h
}

func (h *host) close() {
	if h.closed {
		return
	}
	stopped := h.Close()
	h.rig.unlocked(func() {
		h.RunChores()
		if stopped != nil {
			<-stopped
		}
	})
}

func (r *rig) unlocked(f func()) {
	r.mu.Unlock()
	defer r.mu.Lock()
	f()
}

func (r *rig) link() {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|socketFlags, 0)
	require.NoError(r.t, err)
	mem, file, err := shmem.New("test-link", linkLen)
	require.NoError(r.t, err)
	defer shmem.CloseFD(file)
	again, err := shmem.Map(file, 0, linkLen)
	require.NoError(r.t, err)
	require.True(r.t, r.a.add(newLink(r.a.Port, socket{fds[0], os.Getpid()}, mem, 0), r.b.Address))
	require.True(r.t, r.b.add(newLink(r.b.Port, socket{fds[1], os.Getpid()}, again, 1), r.a.Address))
}

// onlyLink returns the host's end of the rig's one link.
func (h *host) onlyLink() (only *link) {
	require.Len(h.rig.t, h.links, 1)
	for _, only = range h.links {
	}
	return only
}

// endless is more rounds than any test has work for.
const endless = 100_000

// run serves the port as a lane does, if it has been woken, and reports whether it had.
func (h *host) run() bool {
	chores := len(h.chores) > 0
	if chores {
		h.rig.unlocked(h.RunChores)
	}
	fired := h.timers.Expire(h.rig.now)
	if !h.woken && !fired && (!h.InUse() || len(h.sockets.set.Poll()) == 0) {
		return chores
	}
	h.woken = false
	h.PollSockets()
	for _, change := range []func(){h.Wake, h.Sleep} {
		change()
		for rounds := 0; h.Poll(); rounds++ {
			require.Less(h.rig.t, rounds, endless, "the port never runs out of work")
		}
	}
	return true
}

func (r *rig) settle() {
	for rounds := 0; r.a.run() || r.b.run(); rounds++ {
		require.Less(r.t, rounds, endless, "the ports wake each other for ever")
	}
}

// region is registered memory with random contents.
type region struct {
	queue.Region
	mem []byte
}

// newRegion returns a region that is never lent. Its addresses start at 0.
func (h *host) newRegion(size int) *region {
	m := h.newLendable(size)
	m.File = nil
	return m
}

func (h *host) newLendable(size int) *region {
	mem, fd, err := shmem.New("test-region", size)
	require.NoError(h.rig.t, err)
	h.rig.t.Cleanup(func() {
		shmem.Unmap(mem)
		shmem.CloseFD(fd)
	})
	var st unix.Stat_t
	require.NoError(h.rig.t, unix.Fstat(fd, &st))
	m := &region{mem: mem[:size]}
	m.File = &queue.File{FD: fd, Inode: st.Ino}
	scramble(m.mem, uint64(fd))
	h.group.Register(&m.Region, &h.pd, m.mem, 0, everyRight)
	return m
}

// newLent returns a region whose file the peer has mapped.
func (h *host) newLent(size int) *region {
	m := h.newLendable(size)
	h.onlyLink().offer(m.File)
	h.rig.settle()
	return m
}

func (m *region) sgl(offset, length int) []driver.SGE {
	return []driver.SGE{{Addr: uint64(offset), Length: uint32(length), LKey: m.Key()}}
}

func scramble(mem []byte, seed uint64) {
	var key [32]byte
	native.PutUint64(key[:], seed)
	_, _ = rand.NewChaCha8(key).Read(mem) // never fails
}

// residentPages counts the pages of a memory file that take memory.
func residentPages(t *testing.T, mem []byte) (n int) {
	pages := make([]byte, len(mem)/os.Getpagesize())
	// The kernel writes one byte for each page.
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mem[0])), uintptr(len(mem)), uintptr(unsafe.Pointer(&pages[0])))
	require.Zero(t, errno)
	for _, page := range pages {
		n += int(page & 1)
	}
	return n
}

type testQP struct {
	QP
	t            *testing.T
	sends, recvs *queue.CQPart
	fellBack     bool
}

func (r *rig) connect(depth int) (a, b *testQP) {
	a = r.a.newQP(depth)
	b = r.b.newQP(depth)
	a.start(r.b, b)
	b.start(r.a, a)
	return a, b
}

func (h *host) newQP(depth int) *testQP {
	transport, err := driver.RC.Transport()
	require.NoError(h.rig.t, err)
	q := &testQP{t: h.rig.t, sends: new(queue.CQ).NewPart(depth), recvs: new(queue.CQ).NewPart(depth)}
	queues, err := h.group.NewQP(queue.QPConfig{
		Transport: transport, Service: wire.RC, PD: &h.pd, SendCQ: q.sends, RecvCQ: q.recvs, Raise: func(driver.EventType) {},
		Cap: driver.QPCap{SendDepth: depth, RecvDepth: depth, SendSGE: 2, RecvSGE: 2, Inline: 64},
	})
	require.NoError(q.t, err)
	h.lastQP++
	queues.Num = h.lastQP
	q.QP = h.Add(queues, func(queue.Seq, bool) { q.fellBack = true })
	queues.Stop = q.End
	return q
}

func (q *testQP) start(far *host, peer *testQP) {
	transport, err := driver.RC.Transport()
	require.NoError(q.t, err)
	attr := driver.QPAttr{
		Port: 1, MTU: driver.MTU1024, RemoteQPN: peer.Num, Access: remoteRights, SendPSN: firstPSN, RecvPSN: firstPSN,
		InitiatorDepth: queue.MaxReadDepth, ResponderResources: queue.MaxReadDepth, RNRRetries: 7, RNRTimer: 1,
	}
	for attr.State = driver.StateInit; attr.State <= driver.StateRTS; attr.State++ {
		mask, _, _ := transport.Transition(attr.State-1, attr.State)
		require.NoError(q.t, q.Modify(&attr, mask|driver.AttrState))
	}
	q.Connect(far.Address)
}

func (q *testQP) enter(state driver.QPState) {
	require.NoError(q.t, q.Modify(&driver.QPAttr{State: state}, driver.AttrState))
}

// post posts signaled requests.
func (q *testQP) post(wrs ...driver.SendWR) {
	for i := range wrs {
		wrs[i].Flags |= driver.FlagSignaled
	}
	q.postAsIs(wrs...)
}

// postAsIs opens a channel, unless the last one has fallen back.
func (q *testQP) postAsIs(wrs ...driver.SendWR) {
	if !q.IsOpen() && !q.fellBack && q.Sending() {
		require.True(q.t, q.Open())
	}
	if q.IsOpen() {
		q.Prepare(len(wrs))
	}
	_, err := q.PostSend(wrs)
	require.NoError(q.t, err)
	if q.IsOpen() {
		q.Send()
	}
}

func (q *testQP) receive(sgl []driver.SGE) {
	_, err := q.PostRecv([]driver.RecvWR{{SGL: sgl}})
	require.NoError(q.t, err)
}

func poll(cq *queue.CQPart) []driver.WC {
	wcs := make([]driver.WC, cq.Len())
	cq.Poll(wcs)
	return wcs
}

func expect(t *testing.T, cq *queue.CQPart, want ...driver.Status) {
	t.Helper()
	var got []driver.Status
	for _, wc := range poll(cq) {
		got = append(got, wc.Status)
	}
	require.Equal(t, want, got)
}

func inlineSend(payload string) driver.SendWR {
	return driver.SendWR{Op: driver.OpSend, Flags: driver.FlagInline, Inline: []byte(payload)}
}

// transfer returns a request between the starts of two regions.
func transfer(op driver.Opcode, local, remote *region, length int) driver.SendWR {
	return driver.SendWR{Op: op, SGL: local.sgl(0, length), RKey: remote.Key()}
}
