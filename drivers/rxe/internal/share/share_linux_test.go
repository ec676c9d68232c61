package share

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/internal/shmem"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

// newAddress is random, so that test processes do not meet.
func newAddress() netip.AddrPort {
	return netip.MustParseAddrPort(fmt.Sprintf("127.%d.%d.2:%d", 1+rand.IntN(254), rand.IntN(256), 20000+rand.IntN(10000)))
}

type member struct {
	*Member
	messages chan string
}

func join(t *testing.T, addr netip.AddrPort) *member {
	m := &member{messages: make(chan string, 16)}
	var err error
	m.Member, err = Join(t.Context(), Config{Addr: addr, Receive: func(b []byte) { m.messages <- string(b) }})
	require.NoError(t, err)
	t.Cleanup(m.Close)
	return m
}

func (m *member) next(t *testing.T) string {
	select {
	case message := <-m.messages:
		return message
	case <-time.After(time.Minute):
		t.Fatal("no message")
		return ""
	}
}

func sendToSlot(t *testing.T, addr netip.AddrPort, slot int, text string) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(addr))
	require.NoError(t, err)
	defer conn.Close()
	qpn := uint32(slot)<<wire.SlotShift | rand.Uint32N(1<<wire.SlotShift)
	_, err = conn.Write(append(binary.BigEndian.AppendUint64(nil, uint64(qpn)), text...))
	require.NoError(t, err)
}

func readText(t *testing.T, fd int) string {
	b := make([]byte, 100)
	var n int
	require.Eventually(t, func() bool {
		var err error
		n, err = unix.Read(fd, b)
		return err == nil
	}, time.Minute, 50*time.Microsecond)
	return string(b[8:n])
}

func (m *member) requireReached(t *testing.T, slots ...int) {
	for _, slot := range slots {
		text := fmt.Sprint("for slot ", slot)
		sendToSlot(t, m.config.Addr, slot, text)
		require.Equal(t, text, readText(t, m.Socket(slot)))
	}
}

func TestEverySlotKeepsItsPacketsWhileMembersComeAndGo(t *testing.T) {
	addr, random := newAddress(), rand.New(rand.NewPCG(1, 0))
	var members []*member
	for range 60 {
		switch i := random.IntN(len(members) + 1); {
		case i == len(members) || random.IntN(4) == 0:
			members = append(members, join(t, addr))
		case random.IntN(2) == 0:
			_, err := members[i].Claim(t.Context())
			require.NoError(t, err)
		default:
			slots := slices.Collect(maps.Keys(members[i].slots))
			members[i].Close()
			members = slices.Delete(members, i, i+1)
			if len(members) > 0 && len(members[0].held()) > slots[0] {
				sendToSlot(t, addr, slots[0], "for the dead, and not for the slot's next owner")
			}
		}
		for _, m := range members {
			m.requireReached(t, 0)
			m.requireReached(t, slices.Collect(maps.Keys(m.slots))...)
		}
	}
}

func TestMembersThatJoinAtOnceGetSlotsOfTheirOwn(t *testing.T) {
	addr := newAddress()
	members := make([]*member, 16)
	var joining sync.WaitGroup
	for i := range members {
		joining.Go(func() { members[i] = join(t, addr) })
	}
	joining.Wait()
	homes := map[int]bool{}
	for _, m := range members {
		homes[m.Home()] = true
		m.requireReached(t, 0, m.Home())
	}
	assert.Len(t, homes, len(members))
}

func TestMoreSocketsThanOneRecordCarries(t *testing.T) {
	first := join(t, newAddress())
	require.NoError(t, first.extend(maxRights+20))
	for len(first.slots) < maxRights+10 {
		_, err := first.Claim(t.Context())
		require.NoError(t, err)
	}
	second := join(t, first.config.Addr)
	first.Close()
	second.requireReached(t, 0, second.Home())
}

func TestThePortIsFreeOnceAllHaveLeft(t *testing.T) {
	addr := newAddress()
	for _, m := range []*member{join(t, addr), join(t, addr)} {
		m.Close()
	}
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(addr))
	require.NoError(t, err)
	defer conn.Close()
	_, err = Join(t.Context(), Config{Addr: addr})
	assert.ErrorIs(t, err, unix.EADDRINUSE, "another program has it now")
}

func TestAPrivateGroupTakesNoMemberAndJoinsNone(t *testing.T) {
	private, err := Join(t.Context(), Config{Addr: newAddress(), Private: true})
	require.NoError(t, err)
	defer private.Close()
	slot, err := private.Claim(t.Context())
	require.NoError(t, err)
	(&member{Member: private}).requireReached(t, 0, private.Home(), slot)
	_, err = Join(t.Context(), Config{Addr: private.config.Addr})
	assert.ErrorIs(t, err, unix.EADDRINUSE)
	_, err = Join(t.Context(), Config{Addr: join(t, newAddress()).config.Addr, Private: true})
	assert.ErrorIs(t, err, unix.EADDRINUSE)
}

// silence makes a member answer no call, as if its process were stopped.
func silence(m *member) {
	m.cancel()
	m.serving.Wait()
}

// hideSockets makes takeFrom fail, as it does where the kernel refuses it.
func hideSockets(m *member) {
	for _, fd := range m.held() {
		label(fd, -1)
	}
}

func canTakeDescriptors() bool {
	self, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return false
	}
	defer shmem.CloseFD(self)
	fd, err := unix.PidfdGetfd(self, self, 0)
	shmem.CloseFD(fd)
	return err == nil
}

func joinBriefly(t *testing.T, addr netip.AddrPort) error {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	m, err := Join(ctx, Config{Addr: addr})
	if err == nil {
		m.Close()
	}
	return err
}

func TestTheNewestMemberIsNotNeededForTheNext(t *testing.T) {
	first := join(t, newAddress())
	newest := join(t, first.config.Addr)
	require.Eventually(t, func() bool { return len(first.held()) == len(newest.held()) }, time.Minute, time.Millisecond)
	silence(newest)
	hideSockets(newest)
	next := join(t, first.config.Addr)
	next.requireReached(t, 0, next.Home())
	newest.requireReached(t, newest.Home())
}

func TestSocketsAreTakenFromAStoppedProcessIfTheKernelAllows(t *testing.T) {
	stopped := join(t, newAddress())
	silence(stopped)
	if !canTakeDescriptors() {
		require.ErrorIs(t, joinBriefly(t, stopped.config.Addr), ErrStopped)
		return
	}
	m := join(t, stopped.config.Addr)
	stopped.Close()
	m.requireReached(t, 0, m.Home())
}

func TestAStoppedProcessThatIsNeededIsNamed(t *testing.T) {
	for name, stop := range map[string]func(m *member){
		"the only holder": func(m *member) {
			silence(m)
			hideSockets(m)
		},
		"the lock's holder": func(m *member) {
			unlock, err := m.lock(t.Context())
			require.NoError(t, err)
			t.Cleanup(unlock)
		},
	} {
		m := join(t, newAddress())
		stop(m)
		err := joinBriefly(t, m.config.Addr)
		assert.ErrorIs(t, err, ErrStopped, name)
		assert.ErrorContains(t, err, fmt.Sprint("process ", os.Getpid()), name)
		m.requireReached(t, 0, m.Home())
	}
}

func TestMessages(t *testing.T) {
	addr := newAddress()
	a, b, c := join(t, addr), join(t, addr), join(t, addr)
	second, err := b.Claim(t.Context())
	require.NoError(t, err)

	require.True(t, a.SendTo(second, []byte("to a slot")))
	assert.Equal(t, "to a slot", b.next(t))
	assert.False(t, a.SendTo(second+1, []byte("to nobody")))

	require.True(t, a.Broadcast([]byte("to all")))
	assert.Equal(t, "to all", b.next(t))
	assert.Equal(t, "to all", c.next(t))

	withdraw, err := b.Offer("name")
	require.NoError(t, err)
	_, err = c.Offer("name")
	assert.ErrorIs(t, err, unix.EADDRINUSE)
	require.True(t, a.SendToOffer("name", []byte("to an offer")))
	assert.Equal(t, "to an offer", b.next(t), "a broadcast comes once, however many slots a member has")
	withdraw()
	assert.False(t, a.SendToOffer("name", nil))

	_, err = c.Offer("left open")
	require.NoError(t, err)
	c.Close()
	assert.False(t, a.SendToOffer("left open", nil))
	assert.Empty(t, a.messages)
}

// withDescriptors runs a call while the process can open only n more.
func withDescriptors(t *testing.T, n int, call func()) {
	var limit unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	low := unix.Rlimit{Max: limit.Max}
	for ; n > 0; low.Cur++ {
		if _, err := unix.FcntlInt(uintptr(low.Cur), unix.F_GETFD, 0); err != nil {
			n--
		}
	}
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &low))
	defer func() { require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()
	call()
}

func TestAMemberThatRunsOutOfDescriptorsHarmsNobody(t *testing.T) {
	first := join(t, newAddress())
	var err error
	for free := range 5 {
		withDescriptors(t, free, func() { err = joinBriefly(t, first.config.Addr) })
		if free < 3 {
			assert.Error(t, err, free)
		}
		first.requireReached(t, 0, first.Home())
	}
	second := join(t, first.config.Addr)
	second.requireReached(t, 0, second.Home())
}

func FuzzCall(f *testing.F) {
	for kind := range byte(kindSockets + 2) {
		f.Add([]byte{kind, 0, 1}, []byte{kindSockets, 0, 2})
		f.Add([]byte{kind, 0xff, 0xff, 0}, []byte{kind})
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		m := join(t, newAddress())
		c := m.call(m.Home())
		defer c.close()
		stray, err := os.Open(os.DevNull)
		require.NoError(t, err)
		defer stray.Close()
		for _, record := range [][]byte{first, second} {
			_, _, _ = c.conn.WriteMsgUnix(record, unix.UnixRights(int(stray.Fd())), nil) // the member may have hung up
		}
		require.NoError(t, c.conn.CloseWrite())
		for r := c.read(); r.kind != 0; r = c.read() {
			for _, fd := range r.fds {
				shmem.CloseFD(fd)
			}
		}
		assert.Len(t, m.held(), 2, "only sockets of the group are held")
		m.requireReached(t, 0, m.Home())
	})
}
