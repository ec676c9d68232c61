package rxe_test

import (
	"cmp"
	"encoding/binary"
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs"
)

// An older peer knows no slots, and mixes QPs in one batch. The kernel gives all of
// it to the socket of its first packet.
func TestBatchForSeveralLanesReachesEachQP(t *testing.T) {
	const size = 200
	h := newHost(t, "path=udp", 4096)
	boxes, from := newMailboxes(h), h.loneQP(verbs.QPConfig{Type: verbs.UD})
	slots := map[int]bool{}
	for _, box := range boxes {
		slots[wire.Slot(box.Num())] = true
	}
	require.Greater(t, len(slots), 1)

	peer := must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer peer.Close()
	target := boxes[0].Endpoint()
	to := netip.AddrPortFrom(target.GID.Addr(), cmp.Or(target.UDPPort, wire.Port))
	var flow wire.Flow
	flow.Set(peer.LocalAddr().(*net.UDPAddr).AddrPort(), to)
	header := wire.Header{Opcode: wire.UD.Opcode(wire.SendOnly), PKey: wire.DefaultPKey, QKey: verbs.DefaultQKey, SrcQPN: from.Num()}
	length := header.Len(size) + wire.ICRCLen
	segment := must(binary.Append(nil, binary.NativeEndian, unix.Cmsghdr{Len: unix.SizeofCmsghdr + 2, Level: unix.IPPROTO_UDP, Type: unix.UDP_SEGMENT}))
	segment = binary.NativeEndian.AppendUint16(segment, uint16(length))
	payload := func(n int) []byte { return scramble(make([]byte, size), byte(n)) }

	for first := range 4 { // so that several lanes get a batch
		count := 3 * len(boxes)
		batch := make([]byte, count*length)
		for n := range count {
			header.QPN = boxes[(first+n)%len(boxes)].Num()
			flow.Build(batch[n*length:][:length], &header, payload(n), uint16(n))
		}
		_, _, err := peer.WriteMsgUDPAddrPort(batch, segment, to)
		require.NoError(t, err)
		for n := range count {
			boxes[(first+n)%len(boxes)].check(t, from, payload(n))
		}
	}
	require.Zero(t, counter(h.Context, "drop_no_qp"))
}
