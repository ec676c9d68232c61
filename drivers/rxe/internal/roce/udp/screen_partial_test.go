package udp

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

// The kernel has one counter for all its QPs to a host. A source port shows only one QP's
// part of it, and a process only some of the packets for QP 1.
func TestAPartOfASharedCounterLosesNoPacket(t *testing.T) {
	const packets = 3000
	for name, c := range map[string]struct {
		service wire.Service
		qpn     uint32
		readers int
	}{
		"reliable":   {wire.RC, 2, 1},
		"datagrams":  {wire.UD, 2, 1},
		"management": {wire.UD, wire.ManagementQPN, 4},
	} {
		for _, burst := range []int{100, 400, 1000} { // of the other QPs, at most
			lost := 0
			for seed := range uint64(10) {
				b, random := newBench(c.service, 8), rand.New(rand.NewPCG(seed, 7))
				b.header.QPN = c.qpn
				id, psn := uint16(random.Uint32()), 0
				for range packets {
					turns := 1 + random.IntN(c.readers)
					psn += turns
					id += uint16(turns + random.IntN(2)*random.IntN(burst))
					b.send(psn, id)
				}
				b.rest(time.Second)
				lost += packets - len(b.taken)
			}
			assert.Zero(t, lost, "%s, beside bursts of %d", name, burst)
		}
	}
}

// A reader that was late finds packets side by side that were sent far apart. The last of
// them has no other after it, and would come again only after its sender's timeout.
func TestALateReaderTakesTheLastPacketOfASharedCounter(t *testing.T) {
	b := newBench(wire.RC, 8)
	const packets, usualStep = 1000, 200
	for psn := range packets {
		b.send(psn, uint16(psn*usualStep))
	}
	b.send(packets, (packets+10)*usualStep%(1<<16))
	b.rest(holdReliable)
	assert.Len(t, b.taken, packets+1)
}

// Whoever reads a packet for QP 1 may have to pass it on to another process. If it were
// held, it would be lost when the reader exits, and late while that is stopped.
func TestAManagementDatagramIsNeverHeld(t *testing.T) {
	for name, next := range allSenders(1) {
		b := newBench(wire.UD, 256)
		b.header.QPN = wire.ManagementQPN
		for psn := range 100 {
			b.send(psn, next())
			if !assert.Len(t, b.taken, psn+1, name) {
				break
			}
		}
	}
}

func TestADamagedManagementDatagramOfAFixedSenderIsDropped(t *testing.T) {
	b := newBench(wire.UD, 256)
	b.header.QPN = wire.ManagementQPN
	for psn := range 2 * fixedAfter {
		b.send(psn, 0)
	}
	b.sendDamaged(2*fixedAfter, wire.Ident{ID: 20000})
	b.send(2*fixedAfter+1, 0)
	b.rest(time.Second)
	assert.Zero(t, b.damaged)
	assert.Len(t, b.taken, 2*fixedAfter+1)
}
