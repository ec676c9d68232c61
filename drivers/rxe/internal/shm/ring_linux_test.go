package shm

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

type receiveFunc func(p *link.Packet)

func (f receiveFunc) Receive(p *link.Packet) { f(p) }

// ends returns both ends of a ring, and a region that the reader has mapped.
func ends(mem []byte) (*Sender, *reader, *link.Region) {
	region := &link.Region{ID: 1, Mem: make([]byte, link.MaxLentRun)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(region.Mem)
	return &Sender{writer: writer{ring: newRing(mem)}, paths: new(Paths)},
		&reader{ring: newRing(mem), regions: map[uint64][]byte{region.ID: region.Mem}}, region
}

func send(psn int) *wire.Header {
	return &wire.Header{Opcode: wire.RC.Opcode(wire.SendOnly), PSN: wire.PSN(psn)}
}

// The reader lags so far at times that the ring fills, and it goes round many times.
func TestRingDeliversInOrderAllThatItTakes(t *testing.T) {
	s, r, region := ends(make([]byte, ringLen))
	random := rand.New(rand.NewPCG(1, 2))
	type packet struct {
		psn     int
		payload []byte
	}
	var flying []packet
	check := receiveFunc(func(p *link.Packet) {
		if len(flying) == 0 || int(p.PSN) != flying[0].psn || !bytes.Equal(p.Payload, flying[0].payload) {
			t.Fatalf("packet %d of %d bytes is not the next", p.PSN, len(p.Payload))
		}
		flying = flying[1:]
	})
	for psn := range 60_000 {
		most := []int{12, 12, 12, 200, 2000, link.MaxCopiedRun}[random.IntN(6)]
		if psn/5000%3 == 2 {
			most = 12
		}
		payload, overflows := region.Mem[random.IntN(64):][:1+random.IntN(most)], s.overflows
		if random.IntN(20) == 0 {
			s.Lend(send(psn), 7, region, payload)
		} else {
			s.Send(nil, send(psn), payload)
		}
		if s.overflows == overflows {
			flying = append(flying, packet{psn, payload})
		}
		if random.IntN(2) == 0 {
			s.paths.Flush()
		}
		if psn/5000%3 != 0 && random.IntN(2) == 0 {
			r.poll(check)
		}
	}
	s.paths.Flush()
	for r.poll(check) {
	}
	assert.False(t, r.broken)
	assert.Empty(t, flying)
	assert.Positive(t, s.overflows)
	assert.Greater(t, r.head, uint64(10*dataLen))
}

func TestRecalledLoans(t *testing.T) {
	s, r, region := ends(make([]byte, ringLen))
	for psn, lender := range []uint32{7, 8, 9} {
		s.Lend(send(psn), lender, region, region.Mem)
	}
	s.paths.Flush()
	s.Recall(7)
	recalled := map[wire.PSN]bool{}
	r.poll(receiveFunc(func(p *link.Packet) {
		s.Recall(8) // which has to give up waiting for us
		recalled[p.PSN] = p.Recalled()
	}))
	assert.Equal(t, map[wire.PSN]bool{1: true, 2: false}, recalled)
}

func TestWriterIgnoresATailThatCannotBe(t *testing.T) {
	s, _, region := ends(make([]byte, ringLen))
	s.tail.Store(1 << 40)
	for psn := range 2 * dataLen / link.MaxCopiedRun {
		s.Send(nil, send(psn), region.Mem[:link.MaxCopiedRun])
	}
	assert.LessOrEqual(t, s.head, uint64(dataLen))
	assert.Positive(t, s.overflows)
}

// FuzzRing gives the reader any bytes, at the start of the ring or near its end.
func FuzzRing(f *testing.F) {
	mem := make([]byte, ringLen)
	s, fresh, region := ends(mem)
	s.Send(nil, send(0), []byte("hello"))
	s.Lend(send(1), 7, region, region.Mem[100:9000])
	s.paths.Flush()
	s.Send(nil, send(2), region.Mem[:alignFrom])
	train, _ := link.AddCar(make([]byte, 0, link.MaxTrain), 5)
	s.SendTrain(send(3), train)
	s.paths.Flush()
	f.Add(bytes.Clone(s.data[:s.head]), uint8(0))
	f.Add(bytes.Clone(s.data[:s.head]), uint8(3))
	f.Add([]byte{wrapFrame, 0, 0, 0}, uint8(1))
	f.Add(bytes.Repeat([]byte{0xff}, 64), uint8(0))
	clear(mem)
	f.Fuzz(func(t *testing.T, garbage []byte, linesLeft uint8) {
		r := *fresh
		start := (dataLen - int(linesLeft)*line) % dataLen
		r.head = uint64(start)
		n := copy(r.data[start:], garbage)
		rest := copy(r.data, garbage[n:])
		defer func() {
			clear(r.data[start:min(start+n+word, dataLen)])
			clear(r.data[:min(rest+word, dataLen)])
		}()
		for range 4 {
			r.poll(receiveFunc(func(p *link.Packet) {
				require.LessOrEqual(t, len(p.Payload), dataLen)
				require.NotZero(t, p.Opcode.Traits())
				if _ = bytes.Clone(p.Payload); p.Train {
					p.Uncouple(receiveFunc(func(p *link.Packet) { require.LessOrEqual(t, len(p.Payload), link.MaxCar) }))
				}
			}))
			require.Zero(t, r.head%line)
		}
	})
}
