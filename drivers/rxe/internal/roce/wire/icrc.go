package wire

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"net/netip"
	"sync"

	"github.com/verbena/verbena/drivers/rxe/internal/dma"
)

// Flow computes the ICRC of packets between two UDP endpoints.
//
// The ICRC is the CRC-32 of 8 bytes of ones, the IP and UDP headers and the
// packet, with every field that a router may change set to ones. The IPv4 ID is
// not among those, so a sender must predict it, and a receiver on a UDP socket,
// which cannot see it, must solve for it.
type Flow struct {
	from, to netip.AddrPort
	pseudo   [8 + ipv6Len + udpLen]byte
	length   int // of pseudo that is in use

	// seeds has the CRC of the pseudo-header with ID 0, for the latest sizes.
	seeds [16]struct {
		size int32
		crc  dma.CRC
	}
}

// Set chooses the endpoints. It is cheap when they do not change.
func (f *Flow) Set(from, to netip.AddrPort) {
	if f.from == from && f.to == to {
		return
	}
	f.from, f.to = from, to
	clear(f.seeds[:])
	e := Envelope{From: from, To: to, TrafficClass: 0xff, HopLimit: 0xff}
	b := e.AppendIP(be.AppendUint64(f.pseudo[:0], 1<<64-1), 0)
	if ip := b[8:]; from.Addr().Is4() {
		ip[10], ip[11] = 0xff, 0xff // the checksum
	} else {
		ip[1], ip[2], ip[3] = 0xff, 0xff, 0xff // the flow label
	}
	f.length = len(append(be.AppendUint16(be.AppendUint16(b, from.Port()), to.Port()), 0, 0, 0xff, 0xff))
}

func (f *Flow) is4() bool { return f.length == 8+ipv4Len+udpLen }

// begin returns the CRC of a packet up to the end of its BTH.
func (f *Flow) begin(packet []byte, id uint16) dma.CRC {
	size := len(packet)
	seed := &f.seeds[(size>>2+size>>7)%len(f.seeds)]
	if int(seed.size) != size {
		if f.is4() {
			be.PutUint16(f.pseudo[8+2:], uint16(ipv4Len+udpLen+size))
		} else {
			be.PutUint16(f.pseudo[8+4:], uint16(udpLen+size))
		}
		be.PutUint16(f.pseudo[f.length-4:], uint16(udpLen+size))
		seed.size, seed.crc = int32(size), dma.InitialCRC.Add(f.pseudo[:f.length])
	}
	crc := seed.crc
	if f.is4() {
		crc ^= idEffect[0][id>>8] ^ idEffect[1][id&0xff]
	}
	const congestion = 0xff << 32
	return crc.Add64(le.Uint64(packet) | congestion).Add32(le.Uint32(packet[8:]))
}

var le = binary.LittleEndian

// sum returns the ICRC of a packet, whose last ICRCLen bytes it does not read.
func (f *Flow) sum(packet []byte, id uint16) uint32 {
	return f.begin(packet, id).Add(packet[BTHLen : len(packet)-ICRCLen]).Sum()
}

// Build writes a whole packet that will travel with that IPv4 ID. It has room for
// h.Len(len(payload)) bytes and the ICRC.
func (f *Flow) Build(packet []byte, h *Header, payload []byte, id uint16) {
	start, end := h.Opcode.HeaderLen(), len(packet)-ICRCLen
	room := h.Encode(packet[:end], len(payload))
	if len(payload) < onePassFrom {
		dma.Copy(room, payload)
		f.Seal(packet, id)
		return
	}
	crc := f.begin(packet, id).Add(packet[BTHLen:start]).Copy(room, payload).Add(packet[start+len(payload) : end])
	le.PutUint32(packet[end:], crc.Sum())
}

// onePassFrom is the payload from which it pays to take the CRC while copying.
const onePassFrom = 256

// Seal writes the ICRC into the last ICRCLen bytes of a packet that will travel
// with that IPv4 ID.
func (f *Flow) Seal(packet []byte, id uint16) {
	le.PutUint32(packet[len(packet)-ICRCLen:], f.sum(packet, id))
}

// Ident is what the ICRC covers of an IPv4 header, and a UDP socket hides.
type Ident struct {
	ID          uint16
	MayFragment bool // "don't fragment" is clear
}

// Verify checks the ICRC of a packet, and returns the Ident that makes it right. A good
// guess at the ID makes it quicker. Since any Ident will do, 15 of the 32 bits are left
// to find corruption over IPv4. The rest are for a caller who knows what to expect.
func (f *Flow) Verify(packet []byte, guess uint16) (ident Ident, ok bool) {
	if len(packet) < BTHLen+ICRCLen || len(packet) > MaxPacketLen {
		return Ident{}, false
	}
	diff := f.sum(packet, guess) ^ le.Uint32(packet[len(packet)-ICRCLen:])
	if diff == 0 || !f.is4() {
		return Ident{ID: guess}, diff == 0
	}
	// The CRC is linear, so running the difference backwards to where the ID
	// lies gives the difference in the four bytes there.
	diff = bits.ReverseBytes32(multiply(diff, rewinds()[fromID+len(packet)-ICRCLen]))
	flags := uint16(diff) ^ dontFragment
	return Ident{ID: guess ^ uint16(diff>>16), MayFragment: flags == 0}, flags&^dontFragment == 0
}

// OneByteFromZero reports whether damage to one byte makes a packet with the zero Ident
// verify with this one. That is so for at most 36 of them.
func (i Ident) OneByteFromZero(packetLen int) bool {
	diff := idEffect[0][i.ID>>8] ^ idEffect[1][i.ID&0xff]
	if i.MayFragment {
		diff ^= dma.CRC(0).Add([]byte{dontFragment >> 8, fromID - 3: 0})
	}
	for range packetLen {
		if diff>>8 == 0 {
			return diff != 0
		}
		diff = dma.CRC(crc32.IEEETable[byte(diff)]) ^ diff>>8
	}
	return false
}

// fromID is the number of bytes from the IPv4 ID to the end of the UDP header.
const fromID = ipv4Len - 4 + udpLen

// idEffect is what each byte of the ID does to the CRC of the pseudo-header.
var idEffect = func() (effect [2][256]dma.CRC) {
	for i := range effect {
		for value := range effect[i] {
			b := make([]byte, fromID)
			b[i] = byte(value)
			effect[i][value] = dma.CRC(0).Add(b)
		}
	}
	return effect
}()

// rewinds holds x^(-8n) modulo the CRC's polynomial, for each number of bytes n.
// The CRC is reflected, so the top bit is the coefficient of x^0.
var rewinds = sync.OnceValue(func() []uint32 {
	table := make([]uint32, fromID+MaxPacketLen)
	power := uint32(1 << 31)
	for n := range table {
		table[n] = power
		for range 8 {
			carry := power >> 31
			power = (power^crc32.IEEE&-carry)<<1 | carry
		}
	}
	return table
})

func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.IEEE&-(b&1)
	}
	return product
}
