package roce

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

func encode(h wire.Header, size int) []byte {
	b := make([]byte, h.Len(size))
	for payload, i := h.Encode(b, size), 0; i < size; i++ {
		payload[i] = 0xbd
	}
	return b
}

func TestBadRequestsGetTheSpecifiedNAK(t *testing.T) {
	type packet struct {
		op     wire.Operation
		size   int
		change func(*wire.Header)
	}
	length := func(n uint32) func(*wire.Header) { return func(h *wire.Header) { h.Length = n } }
	at := func(addr uint64, n uint32) func(*wire.Header) {
		return func(h *wire.Header) { h.Addr, h.Length = addr, n }
	}
	for name, c := range map[string]struct {
		packets []packet
		nak     wire.Syndrome
	}{
		"a middle with no first":        {[]packet{{wire.SendMiddle, 1024, nil}}, wire.NAKInvalidRequest},
		"a first inside a message":      {[]packet{{wire.SendFirst, 1024, nil}, {wire.SendFirst, 1024, nil}}, wire.NAKInvalidRequest},
		"a write ends a send":           {[]packet{{wire.SendFirst, 1024, nil}, {wire.WriteLast, 4, nil}}, wire.NAKInvalidRequest},
		"a short first":                 {[]packet{{wire.SendFirst, 512, nil}}, wire.NAKInvalidRequest},
		"more than the MTU":             {[]packet{{wire.SendOnly, 2048, nil}}, wire.NAKInvalidRequest},
		"an empty last":                 {[]packet{{wire.SendFirst, 1024, nil}, {wire.SendLast, 0, nil}}, wire.NAKInvalidRequest},
		"more than the receive holds":   {[]packet{{wire.SendFirst, 1024, nil}, {wire.SendLast, 1024, nil}}, wire.NAKInvalidRequest},
		"more than the RETH says":       {[]packet{{wire.WriteOnly, 64, length(8)}}, wire.NAKInvalidRequest},
		"less than the RETH says":       {[]packet{{wire.WriteOnly, 8, length(64)}}, wire.NAKInvalidRequest},
		"data with a RETH of no bytes":  {[]packet{{wire.WriteOnly, 8, length(0)}}, wire.NAKInvalidRequest},
		"a read of 4 GiB":               {[]packet{{wire.ReadRequest, 0, length(1<<32 - 1)}}, wire.NAKInvalidRequest},
		"an atomic that is not aligned": {[]packet{{wire.FetchAdd, 0, at(hostBase+4, 0)}}, wire.NAKInvalidRequest},
		"a write before the region":     {[]packet{{wire.WriteOnly, 8, at(hostBase-1, 8)}}, wire.NAKRemoteAccess},
		"a write past the region":       {[]packet{{wire.WriteOnly, 8, at(hostBase+4089, 8)}}, wire.NAKRemoteAccess},
		"a write that wraps around":     {[]packet{{wire.WriteOnly, 8, at(1<<64-4, 8)}}, wire.NAKRemoteAccess},
		"a write whose end is outside":  {[]packet{{wire.WriteFirst, 1024, length(8192)}}, wire.NAKRemoteAccess},
		"a read past the region":        {[]packet{{wire.ReadRequest, 0, length(4097)}}, wire.NAKRemoteAccess},
		"an atomic past the region":     {[]packet{{wire.CompareSwap, 0, at(hostBase+4096, 0)}}, wire.NAKRemoteAccess},
		"a key with another low byte":   {[]packet{{wire.WriteOnly, 8, func(h *wire.Header) { h.Length, h.RKey = 8, h.RKey^1 }}}, wire.NAKRemoteAccess},
		"invalidating a region's key":   {[]packet{{wire.SendOnlyInv, 0, func(h *wire.Header) { h.Imm = h.RKey }}}, wire.NAKRemoteAccess},
		"a PSN from the future":         {[]packet{{wire.SendOnly, 0, func(h *wire.Header) { h.PSN += 5 }}}, wire.NAKSequence},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, 1, driver.RC, 4096, usualAttr())
			answers, _ := p.record(p.b, func(*wire.Header, int) bool { return true })
			p.receive(p.qb, 1, p.b.sge(2048, 1500))
			before := bytes.Clone(p.b.mem)
			for i, each := range c.packets {
				h := wire.Header{Opcode: wire.RC.Opcode(each.op), PKey: wire.DefaultPKey, QPN: p.qb.Num, PSN: wire.PSN(100 + i), Addr: hostBase, RKey: p.b.region.Key()}
				if each.change != nil {
					each.change(&h)
				}
				p.b.inject(p.a.addr, encode(h, each.size))
			}
			p.settle()
			require.Len(t, *answers, 1)
			assert.Equal(t, c.nak, (*answers)[0].Syndrome)
			assert.Equal(t, wire.PSN(99+len(c.packets)), (*answers)[0].PSN)
			assert.Equal(t, c.nak != wire.NAKSequence, p.qb.Query().State == driver.StateError)
			copy(before[2048:], p.b.mem[2048:2048+1500]) // the receive buffer is theirs to write
			assert.Equal(t, before, p.b.mem)
		})
	}
}

func TestStrayPacketsAreCountedAndDropped(t *testing.T) {
	for counter, change := range map[string]func(*pair, *wire.Header, *netip.AddrPort){
		"drop_no_qp":          func(_ *pair, h *wire.Header, _ *netip.AddrPort) { h.Opcode = wire.UC.Opcode(wire.SendOnly) },
		"drop_bad_pkey":       func(_ *pair, h *wire.Header, _ *netip.AddrPort) { h.PKey = 0x8001 },
		"drop_wrong_source":   func(p *pair, _ *wire.Header, from *netip.AddrPort) { *from = p.b.addr },
		"drop_wrong_state":    func(p *pair, h *wire.Header, _ *netip.AddrPort) { h.QPN = p.b.newQP(driver.RC).Num },
		"drop_stale_response": func(_ *pair, h *wire.Header, _ *netip.AddrPort) { h.Opcode = wire.RC.Opcode(wire.Acknowledge) },
		"drop_bad_qkey":       func(_ *pair, h *wire.Header, _ *netip.AddrPort) { h.Opcode, h.QPN = wire.UD.Opcode(wire.SendOnly), 1 },
	} {
		p := newPair(t, 1, driver.RC, 4096, usualAttr())
		answers, _ := p.record(p.b, nil)
		p.receive(p.qb, 1)
		h, from := wire.Header{Opcode: wire.RC.Opcode(wire.SendOnly), PKey: wire.DefaultPKey, QPN: p.qb.Num, PSN: 100}, p.a.addr
		change(p, &h, &from)
		p.b.inject(from, encode(h, 0))
		p.settle()
		assert.EqualValues(t, 1, p.b.counters()[counter], counter)
		assert.Empty(t, *answers, counter)
		assert.Empty(t, completions(p.b.cq), counter)
		assert.Equal(t, driver.StateRTS, p.qb.Query().State, counter)
	}
}

// hostileRun plays a script of packets, whose fields are mostly plausible, into
// live QPs of every service that have requests in flight.
func hostileRun(t *testing.T, script []byte) {
	const guard, size = 8192, 8192
	s := newXRCScene(t, 1, 2*guard+size)
	s.intercept = func(*host, *wire.Header, []byte) bool { return false }
	victim := s.b
	require.NoError(t, victim.Group.Deregister(victim.region))
	victim.region = victim.register(victim.mem[guard : guard+size])
	before := bytes.Clone(victim.mem)
	qps := []*QP{s.qb}
	_, err := s.srqs[0].PostRecv([]driver.RecvWR{{SGL: []driver.SGE{victim.sge(0, 3000)}}})
	require.NoError(t, err)
	for _, kind := range []driver.QPType{driver.RC, driver.RC, driver.UC, driver.UD} {
		q := victim.newQP(kind)
		victim.start(q, s.a.addr, 99, usualAttr())
		s.receive(q, 1, victim.sge(0, 100), victim.sge(size-2000, 2000))
		s.receive(q, 2, victim.sge(size-8, 8))
		qps = append(qps, q)
	}
	fetches := []driver.SendWR{{Op: driver.OpRead, SGL: []driver.SGE{victim.sge(size-2500, 2500)}}, {Op: driver.OpFetchAdd, SGL: []driver.SGE{victim.sge(size-8, 8)}}}
	s.send(qps[1], append(fetches, driver.SendWR{Op: driver.OpSend, SGL: []driver.SGE{victim.sge(0, size)}})...)
	s.send(qps[2], driver.SendWR{Op: driver.OpWrite, SGL: []driver.SGE{victim.sge(0, 3000)}}, fetches[1], driver.SendWR{Op: driver.OpLocalInv})

	lengths := []int{0, 4, 8, 452, 1023, 1024, 1025, 2048, 2500, size, size + 1}
	for ; len(script) >= 8; script = script[8:] {
		q := qps[int(script[0]&7)%len(qps)]
		h := wire.Header{
			Opcode: q.Service.Opcode(wire.Operation(script[1] % 24)), PKey: wire.DefaultPKey, QPN: q.Num, AckRequest: script[0]&8 != 0,
			PSN: q.Expected, Syndrome: wire.Syndrome(script[3]), SRQ: s.srqs[script[3]%4].Num(), RKey: victim.region.Key(), Imm: victim.region.Key(),
			Addr: hostBase + uint64(int16(binary.LittleEndian.Uint16(script[4:]))/3), Length: uint32(lengths[int(script[6])%len(lengths)]),
		}
		if h.Opcode.Traits() == 0 {
			continue
		} else if h.Opcode.Traits()&wire.Response != 0 {
			h.PSN = queue.PSNOf(q.SQ.Acked)
		}
		h.PSN = h.PSN.Add([]int{0, 0, 0, 0, 1, -1, -3, 4}[script[2]%8])
		payload := 0
		if h.Opcode.Traits()&wire.HasPayload != 0 {
			payload = lengths[int(script[7])%len(lengths)]
		}
		victim.inject(s.a.addr, encode(h, payload))
		s.run(time.Duration(script[0]>>5) * 20 * time.Millisecond)
	}
	s.run(5 * time.Second)
	copy(before[guard:], victim.mem[guard:guard+size])
	require.True(t, bytes.Equal(before, victim.mem), "a byte outside the region has changed")
	peer := s.qb.peer // of all that are connected
	for _, q := range qps {
		others := peer.flight - q.req.charged
		destroy(q)
		require.Equal(t, others, peer.flight, "the QP's share of the budget was not given back")
	}
	require.Zero(t, peer.flight, "the budget was not given back")
	require.Empty(t, victim.peers)
}

func FuzzPacketsIntoLiveQPs(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for range 150 {
		script := make([]byte, 8*40)
		_, _ = random.Read(script)
		f.Add(script)
	}
	f.Fuzz(hostileRun)
}
