package lane

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/udp"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/drivers/rxe/internal/shm"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/verbs/driver"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

// end is a device of one lane, with one QP, and a clock that only the test moves.
type end struct {
	*QP
	t     *testing.T
	addr  netip.AddrPort
	peers Peers
	cq    *CQ
	now   time.Duration // guarded by the lane's lock
	mads  int           // that have arrived; likewise
}

func newEnd(t *testing.T) *end {
	// The address is random so that test processes do not meet.
	e := &end{t: t, addr: netip.MustParseAddrPort(fmt.Sprintf("127.%d.%d.1:%d", 1+rand.IntN(254), rand.IntN(256), 20000+rand.IntN(10000)))}
	shared := new(queue.Shared)
	shared.SetMTU(driver.MTU4096)
	l, err := New(Config{
		Shared: shared, Lanes: new(Set), Management: func(*wire.Packet) { e.mads++ },
		Address: shm.Address{Device: e.addr}, Socket: udp.Config{Addr: e.addr, ReceiveBuffer: 1 << 20},
	})
	require.NoError(t, err)
	l.siblings.Add(l)
	l.Do(func() { l.timers.Clock = func() time.Duration { return e.now } })
	e.peers.Listener = shm.Listen(0)
	e.peers.Listener.Add(l.Rings())
	e.peers.InProcess = func(shm.Address) *Lane { return nil }
	t.Cleanup(func() {
		e.peers.Listener.Close()
		l.Stop(iface.ErrClosed)
	})
	rules, err := driver.RC.Transport()
	require.NoError(t, err)
	e.cq = l.NewCQ(new(queue.CQ), 16)
	e.QP, err = l.NewQP(queue.QPConfig{
		Transport: rules, Service: wire.RC, PD: new(queue.PD), SendCQ: e.cq.Part, RecvCQ: e.cq.Part,
		Cap: driver.QPCap{SendDepth: 4, RecvDepth: 4}, Raise: func(driver.EventType) {},
	})
	require.NoError(t, err)
	return e
}

// connect allows no retry, so that one timeout fails the QP.
func (e *end) connect(to *end, timeout uint8) {
	rules, err := driver.RC.Transport()
	require.NoError(e.t, err)
	attr := driver.QPAttr{Port: 1, Access: driver.RemoteAccess, MTU: driver.MTU1024, Timeout: timeout, RNRRetries: 7, RNRTimer: 12, RemoteQPN: to.Num()}
	attr.Path = driver.AHAttr{Port: 1, GID: driver.GIDFromAddr(to.addr.Addr())}
	for attr.State = driver.StateInit; attr.State <= driver.StateRTS; attr.State++ {
		mask, _, _ := rules.Transition(attr.State-1, attr.State)
		require.NoError(e.t, e.Modify(&attr, mask|driver.AttrState, wire.Route{To: to.addr}, e.peers))
	}
}

// newChannel returns two ends, of which a has a channel to b that is open and idle.
func newChannel(t *testing.T, timeout uint8) (a, b *end) {
	a, b = newEnd(t), newEnd(t)
	a.connect(b, timeout)
	b.connect(a, timeout)
	a.post(driver.OpWrite)
	require.Equal(t, driver.StatusSuccess, a.next())
	a.pass(maxCheckPeriod)
	require.True(t, a.hasChannel())
	return a, b
}

func (e *end) post(op driver.Opcode) {
	_, err := e.PostSend([]driver.SendWR{{Op: op, Flags: driver.FlagSignaled}})
	require.NoError(e.t, err)
}

func (e *end) next() driver.Status {
	var wcs [1]driver.WC
	require.Eventually(e.t, func() bool {
		n, _ := e.cq.Poll(wcs[:]) // it fails only once the lane has stopped
		return n == 1
	}, time.Minute, 100*time.Microsecond)
	return wcs[0].Status
}

// pass moves the clock, and fires each timer at its time.
func (e *end) pass(d time.Duration) {
	l := e.Lane
	l.Do(func() {
		until := e.now + d
		for l.timers.Deadline() <= until {
			e.now = l.timers.Deadline()
			l.expire()
		}
		e.now = until
	})
}

func (e *end) hasChannel() (open bool) {
	e.Lane.Do(func() { open = e.rings.IsOpen() })
	return open
}

// stalled runs a call while the end does no work.
func (e *end) stalled(call func()) {
	e.Lane.lock()
	defer e.Lane.unlock()
	call()
}

const shortTimeout, longTimeout = 14, 18 // below and above maxCheckPeriod

// defaultCode is the ACK timeout of default options.
const defaultCode = 20

func TestChannelGivesARequestItsWholeTimeout(t *testing.T) {
	for name, before := range map[string]func(a *end) error{
		"an idle time": func(*end) error { return nil },
		"a modification": func(a *end) error {
			return a.Modify(&driver.QPAttr{RNRTimer: 1}, driver.AttrRNRTimer, wire.Route{}, a.peers)
		},
		"a post of nothing": func(a *end) error {
			_, err := a.PostSend(nil)
			return err
		},
	} {
		for _, code := range []uint8{shortTimeout, longTimeout} {
			t.Run(fmt.Sprintf("after %s/%d", name, code), func(t *testing.T) {
				a, b := newChannel(t, code)
				require.NoError(t, before(a))
				a.pass(50 * time.Millisecond)
				b.stalled(func() {
					a.post(driver.OpWrite)
					a.pass(driver.ACKTimeout(code) - 1)
					require.True(t, a.hasChannel())
					a.pass(1)
					assert.Equal(t, driver.StatusRetryExceeded, a.next())
				})
			})
		}
	}
}

func TestChannelWithNoTimeoutWaitsForEver(t *testing.T) {
	a, b := newChannel(t, 0)
	b.stalled(func() {
		a.post(driver.OpWrite)
		a.pass(time.Hour)
		assert.True(t, a.hasChannel())
	})
	assert.Equal(t, driver.StatusSuccess, a.next())
}

func TestDefaultChannelWaitsForAStalledPeer(t *testing.T) {
	for name, idle := range map[string]time.Duration{"that was busy": 0, "that was idle": time.Minute} {
		t.Run(name, func(t *testing.T) {
			a, b := newChannel(t, defaultCode)
			a.Lane.Watch(a.Num(), 15*time.Second, func() {})
			b.stalled(func() {
				a.pass(idle)
				a.post(driver.OpWrite)
				a.pass(time.Hour)
				assert.True(t, a.hasChannel())
			})
			assert.Equal(t, driver.StatusSuccess, a.next())
		})
	}
}

func TestIdleChannelIsClosedAndOpenedAgain(t *testing.T) {
	a, _ := newChannel(t, shortTimeout)
	a.pass(idleChannel)
	require.False(t, a.hasChannel())
	a.post(driver.OpWrite)
	assert.Equal(t, driver.StatusSuccess, a.next())
	assert.True(t, a.hasChannel())
}
