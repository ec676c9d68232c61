package udp

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/internal/pcap"
)

// bench is a link with no socket, on a clock of its own, and a sender of packets to it.
type bench struct {
	Link
	now     time.Duration
	from    netip.AddrPort
	header  wire.Header
	payload []byte
	taken   []wire.PSN
	damaged int // among those taken
}

func newBench(service wire.Service, size int) *bench {
	b := &bench{from: netip.MustParseAddrPort("192.0.2.2:50000"), payload: make([]byte, size)}
	b.header.Opcode = service.Opcode(wire.SendOnly)
	b.packet.To = netip.MustParseAddrPort("192.0.2.1:4791")
	b.screen.init(func() {})
	b.screen.clock = func() time.Duration { return b.now }
	return b
}

func (b *bench) Receive(p *wire.Packet) {
	b.taken = append(b.taken, p.PSN)
	if !bytes.Equal(p.Payload, b.payload) {
		b.damaged++
	}
}

// build returns a packet with an ICRC that is computed from the whole datagram.
func (b *bench) build(psn int, ident wire.Ident) []byte {
	b.header.PSN = wire.PSN(psn)
	packet := make([]byte, b.header.Len(len(b.payload))+wire.ICRCLen)
	b.header.Encode(packet[:len(packet)-wire.ICRCLen], len(b.payload))
	e := wire.Envelope{From: b.from, To: b.packet.To, TrafficClass: 0xff, HopLimit: 0xff, Ident: ident}
	masked := e.AppendDatagram(bytes.Repeat([]byte{0xff}, 8), packet)
	for _, i := range []int{8 + 10, 8 + 11, 28 + 6, 28 + 7, 36 + 4} {
		masked[i] = 0xff
	}
	binary.LittleEndian.PutUint32(packet[len(packet)-wire.ICRCLen:], crc32.ChecksumIEEE(masked[:len(masked)-wire.ICRCLen]))
	return packet
}

func (b *bench) arrive(packet []byte) {
	b.now += 10 * time.Microsecond
	b.unpack(b, &datagram{data: packet, size: len(packet), from: b.from})
}

func (b *bench) send(psn int, id uint16) { b.arrive(b.build(psn, wire.Ident{ID: id})) }

// sendDamaged sends a packet with the worst damage there is: it makes the ICRC that of
// another ID.
func (b *bench) sendDamaged(psn int, seems wire.Ident) {
	packet := b.build(psn, seems)
	// A multiple of the CRC's polynomial marks the payload, and changes no CRC.
	copy(packet[b.header.Opcode.HeaderLen():], []byte{0x41, 0x06, 0x71, 0xdb, 0x01})
	b.arrive(packet)
}

func (b *bench) rest(d time.Duration) {
	b.now += d
	b.screen.expire(b)
}

// A numbering returns the IDs of a sender's packets, one after the other.
type numbering func() uint16

func constant(id uint16) numbering { return func() uint16 { return id } }

func counting(first uint16, step func() int) numbering {
	return func() uint16 {
		first += uint16(step())
		return first
	}
}

func inBatches(random *rand.Rand) numbering {
	var next, size int
	return func() uint16 {
		if next == size {
			next, size = 0, 1+random.IntN(maxSegments)
		}
		next++
		return uint16(next - 1)
	}
}

func steadySenders(seed uint64) map[string]numbering {
	random := rand.New(rand.NewPCG(seed, 1))
	return map[string]numbering{
		"always 0":       constant(0),
		"always 77":      constant(77),
		"in batches":     inBatches(rand.New(rand.NewPCG(seed, 5))),
		"counting":       counting(uint16(random.Uint32()), func() int { return 1 }),
		"shared counter": counting(uint16(random.Uint32()), func() int { return 1 + random.IntN(40) }),
	}
}

func allSenders(seed uint64) map[string]numbering {
	random := rand.New(rand.NewPCG(seed, 2))
	all := steadySenders(seed)
	other := rand.New(rand.NewPCG(seed, 6))
	all["random"] = func() uint16 { return uint16(other.Uint32()) }
	all["with jumps"] = counting(9, func() int { return 1 + random.IntN(20)/19*random.IntN(30000) })
	return all
}

func TestGoodPacketsAllGetThroughInOrder(t *testing.T) {
	const packets = 2000
	for seed := range uint64(5) {
		for _, pause := range []time.Duration{0, 200 * time.Millisecond} {
			for name, next := range allSenders(seed) {
				b := newBench(wire.UD, 8)
				for psn := range packets {
					b.send(psn, next())
					b.rest(pause)
				}
				b.rest(holdDamaged)
				require.Len(t, b.taken, packets, "%s, seed %d, pauses of %v", name, seed, pause)
				require.IsIncreasing(t, b.taken)
				assert.Less(t, b.screen.holds, uint64(30), name)
			}
		}
	}
}

func TestLossReorderingAndDuplicatesCostNoFurtherPacket(t *testing.T) {
	for seed := range uint64(5) {
		for name, next := range steadySenders(seed) {
			b, random := newBench(wire.UD, 8), rand.New(rand.NewPCG(seed, 3))
			var packets [][]byte
			for psn := range 3000 {
				packet := b.build(psn, wire.Ident{ID: next()})
				for range []int{0, 1, 1, 1, 1, 1, 1, 2}[random.IntN(8)] {
					packets = append(packets, packet)
				}
			}
			depth := 200
			if name == "shared counter" {
				depth = 20 // its IDs move 20 times as far
			}
			for range 100 {
				i := random.IntN(len(packets) - depth)
				j := i + 1 + random.IntN(depth)
				packets[i], packets[j] = packets[j], packets[i]
			}
			for _, packet := range packets {
				b.arrive(packet)
			}
			b.rest(holdDamaged)
			assert.Equal(t, len(packets), len(b.taken), "%s, seed %d", name, seed)
		}
	}
}

// oneByteErrors returns each error in one byte of a payload that leaves a valid ICRC.
func oneByteErrors(b *bench) (errors [][2]int) {
	var flow wire.Flow
	flow.Set(b.from, b.packet.To)
	packet := b.build(0, wire.Ident{})
	for at := wire.BTHLen; at < len(packet); at++ {
		for mask := 1; mask < 256; mask++ {
			packet[at] ^= byte(mask)
			if _, ok := flow.Verify(packet, 0); ok {
				errors = append(errors, [2]int{at, mask})
			}
			packet[at] ^= byte(mask)
		}
	}
	return errors
}

func TestEveryErrorInOneByteIsCaught(t *testing.T) {
	const size = 1024
	errors := oneByteErrors(newBench(wire.UD, size))
	require.Len(t, errors, 18)
	for _, e := range errors {
		for name, next := range steadySenders(uint64(e[1])) {
			for _, before := range []int{0, 2, 300} {
				if before == 0 && name != "always 0" {
					continue // any first ID is as likely as another
				}
				b := newBench(wire.UD, size)
				for psn := range before {
					b.send(psn, next())
				}
				for psn := before; psn < before+10; psn++ {
					packet := b.build(psn, wire.Ident{ID: next()})
					packet[e[0]] ^= byte(e[1])
					b.arrive(packet)
					b.send(psn, next())
				}
				require.Zero(t, b.damaged, "%s, after %d packets: byte %d ^ %#x", name, before, e[0], e[1])
				require.Len(t, b.taken, before+10)
			}
		}
	}
}

func TestFirstPacketThatIsDamagedAndAloneIsDroppedIfItComesAgain(t *testing.T) {
	for _, e := range oneByteErrors(newBench(wire.RC, 256)) {
		b := newBench(wire.RC, 256)
		packet := b.build(0, wire.Ident{})
		packet[e[0]] ^= byte(e[1])
		b.arrive(packet)
		b.rest(time.Second)
		require.Empty(t, b.taken)
		b.send(0, 0)
		require.Len(t, b.taken, 1)
	}
}

// Of all damage, one in 32,768 leaves a valid ICRC, for a random Ident. This tries those.
func TestLittleRandomDamageGetsThrough(t *testing.T) {
	const tries = 1 << 15
	for _, c := range []struct {
		sender  string
		service wire.Service
		alone   bool // no packet follows soon
		atMost  int  // of 2^30 damaged packets
	}{
		{"always 0", wire.UD, false, 2},
		{"always 0", wire.UD, true, 2},
		{"always 77", wire.RC, true, 2},
		{"in batches", wire.RC, true, 50},
		{"counting", wire.UD, false, 100},
		{"counting", wire.RC, true, 400},
		{"shared counter", wire.RC, false, 200},
	} {
		b, next := newBench(c.service, 8), steadySenders(1)[c.sender]
		random := rand.New(rand.NewPCG(1, 4))
		for psn := range 2000 {
			b.send(psn, next())
		}
		steady, id := *b.screen.sender, next()
		for range tries {
			*b.screen.sender = steady // such damage is too rare for one to follow another
			b.now = steady.at
			b.sendDamaged(2000, wire.Ident{ID: uint16(random.Uint32()), MayFragment: random.IntN(2) == 0})
			if !c.alone {
				b.send(2001, id)
			}
			b.rest(holdUnreliable)
		}
		t.Logf("%+v: %d", c, b.damaged)
		assert.LessOrEqual(t, b.damaged, c.atMost, "%+v", c)
	}
}

func TestSenderThatChangesItsWaysIsLearnedAgain(t *testing.T) {
	for _, pause := range []time.Duration{0, 10 * time.Millisecond} {
		for before := range allSenders(1) {
			for after := range allSenders(2) {
				b := newBench(wire.RC, 8)
				for _, next := range []numbering{allSenders(1)[before], allSenders(2)[after]} {
					b.taken = nil
					for psn := range 300 {
						b.send(psn, next())
						b.rest(pause)
					}
				}
				assert.GreaterOrEqual(t, len(b.taken), 290, "%s, then %s, with pauses of %v", before, after, pause)
			}
		}
	}
}

func TestPacketThatAlwaysBreaksThePatternIsTakenInTheEnd(t *testing.T) {
	for _, quiet := range []wire.Ident{{ID: 20000}, {MayFragment: true}} {
		for name, busy := range steadySenders(1) {
			b := newBench(wire.RC, 8)
			for range 5 {
				for range 300 {
					b.send(0, busy())
				}
				b.arrive(b.build(1, quiet))
			}
			assert.Contains(t, b.taken, wire.PSN(1), name)
		}
	}
}

func TestSenderWithoutDontFragmentIsTakenAndHeldToThat(t *testing.T) {
	b := newBench(wire.RC, 8)
	for psn := range 10 {
		b.arrive(b.build(psn, wire.Ident{ID: 77, MayFragment: true}))
		b.rest(holdReliable)
		require.Len(t, b.taken, psn+1)
	}
	b.sendDamaged(10, wire.Ident{ID: 77})
	b.rest(time.Second)
	assert.Zero(t, b.damaged)
}

func TestManySendersTakeBoundedMemoryAndKeepEachHostsOrder(t *testing.T) {
	const hosts, packets = 40, 3 * maxSenders
	b := newBench(wire.UD, 8)
	for psn := range packets {
		b.from = netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 51, 100, byte(psn / 3 % hosts)}), uint16(psn))
		b.send(psn, 1000)
		require.LessOrEqual(t, len(b.screen.held), maxHeld)
	}
	b.screen.hurry()
	b.rest(0)
	assert.Len(t, b.screen.senders, maxSenders)
	require.Len(t, b.taken, packets)
	var last [hosts]wire.PSN
	for _, psn := range b.taken {
		require.GreaterOrEqual(t, psn, last[psn/3%hosts])
		last[psn/3%hosts] = psn
	}
}

func TestKernelsCapturedPacketsAreAllTaken(t *testing.T) {
	names, err := filepath.Glob("../wire/testdata/v4-*.pcap")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for _, pause := range []time.Duration{0, time.Second} {
		for _, name := range names {
			file, err := os.ReadFile(name)
			require.NoError(t, err)
			packets, err := pcap.Packets(file)
			require.NoError(t, err)
			b := newBench(wire.RC, 0)
			for _, ip := range packets {
				b.from = netip.AddrPortFrom(netip.AddrFrom4([4]byte(ip[12:])), binary.BigEndian.Uint16(ip[20:]))
				b.packet.To = netip.AddrPortFrom(netip.AddrFrom4([4]byte(ip[16:])), wire.Port)
				b.arrive(ip[28:binary.BigEndian.Uint16(ip[2:])])
				b.rest(pause)
			}
			b.rest(holdUnreliable)
			assert.Len(t, b.taken, len(packets), name)
			assert.LessOrEqual(t, int(b.screen.holds), len(b.screen.senders), "%s: only a first packet waits", name)
		}
	}
}
