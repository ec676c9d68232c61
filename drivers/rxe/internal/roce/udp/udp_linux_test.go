package udp

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

// station is a link, with what has arrived on it.
type station struct {
	*Link
	ready   chan struct{}
	packets []wire.Packet
}

func newStation(t *testing.T) *station {
	s := openStation(t, func(ready func()) (*Link, error) {
		return Open(Config{Addr: netip.MustParseAddrPort("127.0.0.1:0"), ReceiveBuffer: 1 << 20, Ready: ready})
	})
	bound, err := unix.Getsockname(s.socket.fd)
	require.NoError(t, err)
	s.config.Addr = netip.AddrPortFrom(s.packet.To.Addr(), uint16(bound.(*unix.SockaddrInet4).Port))
	s.packet.To = s.config.Addr
	return s
}

func openStation(t *testing.T, open func(ready func()) (*Link, error)) *station {
	s := &station{ready: make(chan struct{}, 1)}
	var err error
	s.Link, err = open(func() {
		select {
		case s.ready <- struct{}{}:
		default:
		}
	})
	require.NoError(t, err)
	t.Cleanup(func() { <-s.Close() })
	return s
}

// wait arms the link, and waits until it is ready.
func (s *station) wait(t *testing.T) {
	s.Disarm()
	s.Arm()
	select {
	case <-s.ready:
	case <-time.After(time.Minute):
		t.Fatalf("the link never became ready, after %d packets", len(s.packets))
	}
}

// collect polls until so many packets have arrived.
func (s *station) collect(t *testing.T, packets int) {
	for len(s.packets) < packets {
		s.wait(t)
		for s.Poll(s) {
		}
	}
}

func (s *station) Receive(p *wire.Packet) {
	kept := *p
	kept.Payload = bytes.Clone(p.Payload)
	s.packets = append(s.packets, kept)
}

// carry sends payloads of those sizes, and returns the IPv4 IDs that they arrive with.
func carry(t *testing.T, from, to *station, sizes ...int) (ids []uint16) {
	to.packets = nil
	for i, size := range sizes {
		from.Send(&wire.Route{To: to.packet.To}, &wire.Header{Opcode: wire.RC.Opcode(wire.SendOnly)}, bytes.Repeat([]byte{byte(i)}, size))
	}
	from.Flush()
	to.collect(t, len(sizes))
	for i, p := range to.packets {
		require.Equal(t, bytes.Repeat([]byte{byte(i)}, sizes[i]), p.Payload)
		ids = append(ids, p.ID)
	}
	return ids
}

func TestBatchEndsWithAShorterPacket(t *testing.T) {
	assert.Equal(t, []uint16{0, 1, 2, 0, 0, 1}, carry(t, newStation(t), newStation(t), 1024, 1024, 8, 8, 512, 512))
}

func TestRouteThatCannotSegmentGetsSinglePackets(t *testing.T) {
	from, to := newStation(t), newStation(t)
	require.NoError(t, from.socket.set(unix.SOL_SOCKET, unix.SO_NO_CHECK, 1)) // with which the kernel refuses UDP_SEGMENT
	for range 2 {
		assert.Equal(t, []uint16{0, 0, 0}, carry(t, from, to, 1024, 1024, 8))
		assert.False(t, from.offload)
	}
	assert.Zero(t, from.sendErrors)
}

func TestEachSlotsPacketsReachItsOwnSocket(t *testing.T) {
	from, slots := newStation(t), []*station{newStation(t)}
	for len(slots) < wire.Slots {
		slots = append(slots, openStation(t, slots[0].OpenNext))
	}
	// But for their slots, all these could leave in a few batches.
	qpns := func(slot int) []uint32 {
		base := uint32(slot) << wire.SlotShift
		return []uint32{base, base + 1, base + 1<<wire.SlotShift - 1}
	}
	for slot := range slots {
		for _, qpn := range qpns(slot) {
			require.True(t, from.Send(&wire.Route{To: slots[0].packet.To}, &wire.Header{Opcode: wire.RC.Opcode(wire.SendOnly), QPN: qpn}, make([]byte, 256)))
		}
	}
	from.Flush()
	for slot, s := range slots {
		s.collect(t, 3)
		require.Len(t, s.packets, 3)
		for i, p := range s.packets {
			assert.Equal(t, qpns(slot)[i], p.QPN)
			assert.EqualValues(t, i, p.ID, "each slot has one batch")
		}
	}
}

func TestAnotherDeviceCannotJoinTheSocketsOfAnAddress(t *testing.T) {
	first := newStation(t)
	openStation(t, first.OpenNext)
	_, err := Open(first.config)
	assert.ErrorIs(t, err, unix.EADDRINUSE)
}

func TestPayloadThatFaultsIsNotSentAndHarmsNoOtherPacket(t *testing.T) {
	protected, err := unix.Mmap(-1, 0, 4096, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(protected)) })
	for _, size := range []int{8, 4096} {
		from, to := newStation(t), newStation(t)
		route, h := &wire.Route{To: to.packet.To}, &wire.Header{Opcode: wire.RC.Opcode(wire.SendOnly)}
		good := bytes.Repeat([]byte{7}, size)
		for range 2 { // the first would start a batch, and the second join one
			assert.False(t, from.Send(route, h, protected[:size]))
			assert.True(t, from.Send(route, h, good))
		}
		from.Flush()
		to.collect(t, 2)
		require.Len(t, to.packets, 2)
		for i, p := range to.packets {
			assert.Equal(t, good, p.Payload)
			assert.EqualValues(t, i, p.ID)
		}
		assert.Zero(t, to.badICRC+to.malformed)
	}
}

// sharePort binds a socket as a program would that always sets SO_REUSEPORT.
func sharePort(t *testing.T, addr netip.AddrPort) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	defer unix.Close(fd)
	require.NoError(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
	return unix.Bind(fd, &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())})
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

func TestSocketThatLacksADescriptorNeverJoinsTheGroup(t *testing.T) {
	from, first := newStation(t), newStation(t)
	for free := range 2 {
		var err error
		withDescriptors(t, free, func() { _, err = first.OpenNext(nil) })
		require.ErrorIs(t, err, unix.EMFILE)
		assert.ErrorIs(t, sharePort(t, first.config.Addr), unix.EADDRINUSE)
	}
	second := openStation(t, first.OpenNext)
	from.Send(&wire.Route{To: first.packet.To}, &wire.Header{Opcode: wire.RC.Opcode(wire.SendOnly), QPN: 1 << wire.SlotShift}, nil)
	from.Flush()
	second.collect(t, 1)
}

func TestPortIsNotSharedOnceSteeringIsRefused(t *testing.T) {
	from, first := newStation(t), newStation(t)
	require.NoError(t, first.socket.set(unix.SOL_SOCKET, unix.SO_LOCK_FILTER, 1)) // with which the kernel takes no program
	_, err := first.OpenNext(nil)
	require.ErrorIs(t, err, unix.EPERM)
	assert.ErrorIs(t, sharePort(t, first.config.Addr), unix.EADDRINUSE)

	// Each further attempt would take some of the first socket's packets.
	withDescriptors(t, 0, func() { _, err = first.OpenNext(nil) })
	require.ErrorIs(t, err, unix.EPERM, "no socket is opened")
	assert.Len(t, carry(t, from, first, 8), 1)
}
