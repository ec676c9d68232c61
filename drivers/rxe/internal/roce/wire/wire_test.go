package wire

import (
	"bytes"
	"hash/crc32"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/pcap"
)

type captured struct {
	Envelope
	ipHeader, packet []byte
}

func readCaptures(t testing.TB) map[string][]captured {
	names, err := filepath.Glob("testdata/*.pcap")
	require.NoError(t, err)
	all := map[string][]captured{}
	for _, name := range names {
		file, err := os.ReadFile(name)
		require.NoError(t, err)
		packets, err := pcap.Packets(file)
		require.NoError(t, err)
		for _, ip := range packets {
			var c captured
			from, to, header := ip[8:24], ip[24:40], ipv6Len
			if ip[0]>>4 == 4 {
				from, to, header = ip[12:16], ip[16:20], ipv4Len
				c.TrafficClass, c.ID, c.HopLimit = ip[1], be.Uint16(ip[4:]), ip[8]
			}
			udp := ip[header:]
			source, _ := netip.AddrFromSlice(from)
			destination, _ := netip.AddrFromSlice(to)
			c.From, c.To = netip.AddrPortFrom(source, be.Uint16(udp)), netip.AddrPortFrom(destination, be.Uint16(udp[2:]))
			c.ipHeader, c.packet = ip[:header], udp[udpLen:be.Uint16(udp[4:])]
			all[name] = append(all[name], c)
		}
	}
	return all
}

func TestCapturedPacketsParseVerifyAndEncodeAgain(t *testing.T) {
	captures, total := readCaptures(t), 0
	require.Len(t, captures, 14)
	for name, packets := range captures {
		for i, c := range packets {
			var flow Flow
			flow.Set(c.From, c.To)
			id, ok := flow.Verify(c.packet, 0)
			require.True(t, ok, "%s #%d: ICRC", name, i+1)
			require.Equal(t, c.Ident, id, "%s #%d: the IPv4 ID that was solved for", name, i+1)

			var h Header
			payload, err := h.Decode(c.packet[:len(c.packet)-ICRCLen])
			require.NoError(t, err, "%s #%d", name, i+1)
			again := bytes.Repeat([]byte{0xee}, h.Len(len(payload))+ICRCLen)
			flow.Build(again, &h, payload, c.ID)
			require.Equal(t, c.packet, again, "%s #%d", name, i+1)
			if c.From.Addr().Is4() {
				require.Equal(t, c.ipHeader, c.AppendIP(nil, len(c.packet)), "%s #%d", name, i+1)
			}
			total++
		}
	}
	t.Logf("%d packets", total)
	assert.Greater(t, total, 100)
}

func TestICRCFindsEveryFlippedBitButCongestion(t *testing.T) {
	for _, name := range []string{"testdata/v4-rc-atomic.pcap", "testdata/v6-all.pcap"} {
		c := readCaptures(t)[name][0]
		var flow Flow
		flow.Set(c.From, c.To)
		for bit := range 8 * len(c.packet) {
			bad := bytes.Clone(c.packet)
			bad[bit/8] ^= 1 << (bit % 8)
			_, ok := flow.Verify(bad, c.ID)
			require.Equal(t, bit/8 == 4, ok, "%s, bit %d", name, bit)
		}
	}
}

func TestICRCAgreesWithAPlainCRCAtEveryLength(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	e := Envelope{From: netip.MustParseAddrPort("192.0.2.1:50000"), To: netip.MustParseAddrPort("192.0.2.2:4791"), TrafficClass: 0xff, HopLimit: 0xff}
	var flow Flow
	flow.Set(e.From, e.To)
	for size := BTHLen + ICRCLen; size <= MaxPacketLen; size += 4 {
		packet := make([]byte, size)
		_, _ = random.Read(packet)
		e.ID = uint16(random.Uint64())
		flow.Seal(packet, e.ID)

		masked := e.AppendDatagram(bytes.Repeat([]byte{0xff}, 8), packet)
		for _, i := range []int{8 + 10, 8 + 11, 28 + 6, 28 + 7, 36 + 4} {
			masked[i] = 0xff
		}
		const residue = 0x2144df1c // of any message that ends in its own CRC-32
		require.Equal(t, uint32(residue), crc32.ChecksumIEEE(masked), "%d bytes", size)
		id, ok := flow.Verify(packet, 7)
		require.True(t, ok)
		require.Equal(t, e.Ident, id)
	}
}

func TestBuildAgreesWithSealAtEveryLength(t *testing.T) {
	data := make([]byte, MaxPayload)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	var flow Flow
	flow.Set(netip.MustParseAddrPort("192.0.2.1:50000"), netip.MustParseAddrPort("192.0.2.2:4791"))
	for size := range MaxPayload + 1 {
		h := Header{Opcode: RC.Opcode([]Operation{SendOnly, WriteOnlyImm, SendLastInv}[size%3]), Addr: 1 << 40, Imm: 7}
		built := bytes.Repeat([]byte{0xee}, h.Len(size)+ICRCLen)
		sealed := bytes.Clone(built)
		flow.Build(built, &h, data[:size], uint16(size))
		copy(h.Encode(sealed[:h.Len(size)], size), data)
		flow.Seal(sealed, uint16(size))
		require.Equal(t, sealed, built, "%d bytes", size)
	}
}

func TestMalformedPacketsAreNamed(t *testing.T) {
	packet := func(opcode Opcode, flags byte, size int) []byte {
		return append([]byte{byte(opcode), flags}, make([]byte, size-2)...)
	}
	for name, c := range map[string]struct {
		packet []byte
		want   error
	}{
		"half a BTH":           {packet(4, 0, 8), ErrTruncated},
		"half a RETH":          {packet(RC.Opcode(WriteOnly), 0, 20), ErrTruncated},
		"a pad and no payload": {packet(4, 0x30, 12), ErrTruncated},
		"a read on UC":         {packet(UC.Opcode(ReadRequest), 0, 28), ErrOpcode},
		"half a CNP":           {packet(CNP, 0, 20), ErrTruncated},
		"version 1":            {packet(4, 1, 12), ErrVersion},
		"an odd length":        {packet(4, 0, 13), ErrLength},
		"an ACK with data":     {packet(RC.Opcode(Acknowledge), 0, 20), ErrLength},
	} {
		_, err := new(Header).Decode(c.packet)
		assert.ErrorIs(t, err, c.want, name)
	}
}

func TestPSNWraps(t *testing.T) {
	assert.Equal(t, PSN(1), PSN(0xfffffe).Add(3))
	assert.Equal(t, PSN(0xffffff), PSN(0).Add(-1))
	assert.Equal(t, 3, PSN(1).Since(0xfffffe))
	assert.Equal(t, -3, PSN(0xfffffe).Since(1))
	assert.Equal(t, 1<<23-1, PSN(1<<23-1).Since(0))
	assert.Equal(t, -1<<23, PSN(1<<23).Since(0))
}

func FuzzDecode(f *testing.F) {
	for _, packets := range readCaptures(f) {
		f.Add(packets[0].packet[:len(packets[0].packet)-ICRCLen])
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		var h, again Header
		payload, err := h.Decode(packet)
		if err != nil || h.Invalid {
			return
		}
		b := make([]byte, h.Len(len(payload)))
		copy(h.Encode(b, len(payload)), payload)
		got, err := again.Decode(b)
		require.NoError(t, err)
		require.Equal(t, h, again)
		require.Equal(t, payload, got)
	})
}
