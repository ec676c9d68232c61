package rxe_test

import (
	"bytes"
	"cmp"
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/verbstest"
)

func TestBadDatagramsAreCountedAndChangeNothing(t *testing.T) {
	p := verbstest.Config{Options: "path=udp", Size: 4096}.NewPair(t)
	target, remote := p.B.QP.Endpoint(), p.B.MR.Remote()
	to := netip.AddrPortFrom(target.GID.Addr(), cmp.Or(target.UDPPort, wire.Port))
	if p.A.QP.Endpoint().GID == target.GID {
		t.Skip("all devices share one address here, so a test socket cannot be a stranger")
	}
	stranger := must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer stranger.Close()
	var flow wire.Flow
	flow.Set(stranger.LocalAddr().(*net.UDPAddr).AddrPort(), to)

	// A write that the QP would carry out, had it come from its peer.
	write := func(change func(h *wire.Header)) []byte {
		h := wire.Header{
			Opcode: wire.RC.Opcode(wire.WriteOnly), PKey: wire.DefaultPKey, QPN: target.QPN, PSN: wire.PSN(p.A.QP.Endpoint().PSN),
			Addr: remote.Addr, RKey: remote.RKey, Length: 8,
		}
		change(&h)
		packet := make([]byte, h.Len(8)+wire.ICRCLen)
		flow.Build(packet, &h, []byte("intruder"), 0)
		return packet
	}
	sealed := func(packet []byte) []byte {
		flow.Seal(packet, 0)
		return packet
	}
	good := write(func(*wire.Header) {})
	for _, c := range []struct {
		name, counter string
		packet        []byte
	}{
		{"empty", "drop_malformed", nil},
		{"shorter than a BTH", "drop_malformed", good[:9]},
		{"longer than any MTU", "drop_malformed", make([]byte, 9000)},
		{"cut in its RETH", "drop_malformed", sealed(bytes.Clone(good[:24]))},
		{"unknown opcode", "drop_malformed", sealed(append([]byte{0xff}, good[1:]...))},
		{"corrupt", "drop_bad_icrc", bytes.Replace(good, []byte("intruder"), []byte("Intruder"), 1)},
		{"other partition", "drop_bad_pkey", write(func(h *wire.Header) { h.PKey = 0x8001 })},
		{"unknown QP", "drop_no_qp", write(func(h *wire.Header) { h.QPN ^= 1 })},
		{"other transport", "drop_no_qp", write(func(h *wire.Header) { h.Opcode = wire.UC.Opcode(wire.WriteOnly) })},
		{"right but for its source", "drop_wrong_source", good},
	} {
		before := counter(p.B.Context, c.counter)
		must(stranger.WriteToUDPAddrPort(c.packet, to))
		t.Run(c.name, func(t *testing.T) { awaitCounter(t, p.B.Context, c.counter, before+1) })
	}
	assert.Equal(t, make([]byte, 4096), p.B.MR.Bytes())
	require.Equal(t, verbs.StateRTS, must(p.B.QP.Query()).State)
	exchange(t, p)
}
