package udp

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

// station is a link, with what has arrived on it.
type station struct {
	*Link
	ready   chan struct{}
	packets []link.Packet
}

func newStation(t *testing.T) *station {
	s := &station{ready: make(chan struct{}, 1)}
	var err error
	s.Link, err = Open(Config{Addr: netip.MustParseAddrPort("127.0.0.1:0"), ReceiveBuffer: 1 << 20, Ready: func() { s.ready <- struct{}{} }})
	require.NoError(t, err)
	t.Cleanup(func() { <-s.Close() })
	bound, err := unix.Getsockname(s.socket.fd)
	require.NoError(t, err)
	s.packet.To = netip.AddrPortFrom(s.packet.To.Addr(), uint16(bound.(*unix.SockaddrInet4).Port))
	return s
}

func (s *station) Receive(p *link.Packet) {
	kept := *p
	kept.Payload = bytes.Clone(p.Payload)
	s.packets = append(s.packets, kept)
}

// carry sends payloads of those sizes, and returns the IPv4 IDs that they arrive with.
func carry(t *testing.T, from, to *station, sizes ...int) (ids []uint16) {
	to.packets = nil
	for i, size := range sizes {
		from.Send(&link.Route{To: to.packet.To}, &wire.Header{Opcode: wire.RC.Opcode(wire.SendOnly)}, bytes.Repeat([]byte{byte(i)}, size))
	}
	from.Flush()
	for len(to.packets) < len(sizes) {
		to.Disarm()
		to.Arm()
		select {
		case <-to.ready:
		case <-time.After(time.Minute):
			t.Fatalf("only %d of %d packets came", len(to.packets), len(sizes))
		}
		for to.Poll(to) {
		}
	}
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
