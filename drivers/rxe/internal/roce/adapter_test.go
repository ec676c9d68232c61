package roce

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// These tests play the habits of adapters into the QP of host b.

func (p *pair) request(op wire.Operation, psn int) wire.Header {
	return wire.Header{Opcode: wire.RC.Opcode(op), PKey: wire.DefaultPKey, QPN: p.qb.Num, PSN: wire.PSN(psn), Addr: hostBase, RKey: p.b.region.Key()}
}

func loseAll(*wire.Header, int) bool { return true }

func TestSenderWithoutAWindowHearsHowFarItGot(t *testing.T) {
	const packets, socketHolds = 512, 184
	p := newPair(t, 1, driver.RC, packets<<10, usualAttr())
	acks, _ := p.record(p.b, loseAll)
	burst := func(from int) (acked int) {
		for i := from; i < min(packets, from+socketHolds); i++ {
			h := p.request(segments[driver.OpWrite][place(i == 0, i == packets-1)], 100+i)
			h.Length = packets << 10
			p.b.inject(p.a.addr, encode(h, 1024))
		}
		*acks = nil
		p.settle()
		require.Len(t, *acks, 1)
		return int((*acks)[0].PSN) - 99
	}
	assert.Equal(t, socketHolds, burst(0))
	assert.Equal(t, socketHolds, burst(0), "duplicates show that the ACK was lost")
	assert.Equal(t, packets, burst(burst(socketHolds)))
	assert.Equal(t, bytes.Repeat([]byte{0xbd}, packets<<10), p.b.mem)
}

func TestResponderResourcesAreRoundedUpToAPowerOfTwo(t *testing.T) {
	for agreed, served := range map[uint8]int{1: 1, 3: 4, 4: 4, 5: 8, 100: 128} {
		attr := usualAttr()
		attr.ResponderResources = agreed
		p := newPair(t, 1, driver.RC, 4096, attr)
		answers, _ := p.record(p.b, loseAll)
		p.b.block()
		for range 2 { // the second time as duplicates, whose results must have been kept
			for i := range served {
				p.b.inject(p.a.addr, encode(p.request(wire.FetchAdd, 100+i), 0))
			}
			p.b.unblock()
			p.settle()
		}
		assert.Len(t, *answers, 2*served)
		assert.Empty(t, p.b.events)
	}
}

func TestEveryPacketCarriesMigReq(t *testing.T) {
	p := newPair(t, 1, driver.RC, 4096, usualAttr())
	packets := 0
	p.intercept = func(_ *host, h *wire.Header, _ []byte) bool {
		packets++
		return assert.True(t, h.Migrated, "opcode %#x", h.Opcode)
	}
	p.send(p.qa, p.read(2048), p.write(2048))
	p.settle()
	assert.Equal(t, 6, packets)
}

func TestRequestThatDoesNotParseIsNAKedInItsTurn(t *testing.T) {
	for name, opcode := range map[string]byte{"a read with a payload": 0x0c, "a flush": 0x1c, "a reserved opcode": 0x15} {
		for psn, want := range map[int][]wire.Syndrome{99: nil, 100: {wire.NAKInvalidRequest}, 101: {wire.NAKSequence}} {
			p := newPair(t, 1, driver.RC, 4096, usualAttr())
			answers, _ := p.record(p.b, loseAll)
			raw := encode(p.request(wire.WriteOnly, psn), 8)
			raw[0] = opcode
			p.b.inject(p.a.addr, raw)
			p.settle()
			var got []wire.Syndrome
			for _, h := range *answers {
				got = append(got, h.Syndrome)
			}
			assert.Equal(t, want, got, "%s at %d", name, psn)
			assert.Equal(t, psn == 100, p.qb.State == driver.StateError, "%s at %d", name, psn)
		}
	}
}

func TestCNPIsCounted(t *testing.T) {
	p := newPair(t, 1, driver.RC, 4096, usualAttr())
	raw := p.cnp(p.qb)
	require.Len(t, raw, 28)
	p.b.inject(p.a.addr, raw)
	assert.EqualValues(t, 1, p.b.counters()["cnps_received"])
	assert.Equal(t, driver.StateRTS, p.qb.State)
}

func TestAtomicWriteOfAnotherLengthIsInvalid(t *testing.T) {
	for length, want := range map[uint32]wire.Syndrome{0: wire.NAKInvalidRequest, 8: wire.ACK, 16: wire.NAKInvalidRequest} {
		p := newPair(t, 1, driver.RC, 4096, usualAttr())
		answers, _ := p.record(p.b, loseAll)
		h := p.request(wire.AtomicWrite, 100)
		h.Length = length
		p.b.inject(p.a.addr, encode(h, 0))
		p.settle()
		require.Len(t, *answers, 1)
		assert.Equal(t, want, (*answers)[0].Syndrome, "length %d", length)
	}
}
