package roce

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

func (p *pair) cnp(to *QP) []byte {
	return encode(wire.Header{Opcode: wire.CNP, PKey: wire.DefaultPKey, Congestion: wire.BECN, QPN: to.Num}, 0)
}

func TestMarksAreAnsweredWithFewCNPs(t *testing.T) {
	for _, kind := range []driver.QPType{driver.RC, driver.UC} {
		for class, want := range map[uint8]int{0x68: 0, 0x69: 0, 0x6a: 0, 0x6b: 4} {
			p := newPair(t, 1, kind, 4096, usualAttr())
			sent, _ := p.record(p.b, loseAll)
			for i := range 20 {
				p.b.injectWithClass(p.a.addr, class, encode(wire.Header{
					Opcode: p.qb.Service.Opcode(wire.WriteOnly), PKey: wire.DefaultPKey, QPN: p.qb.Num, PSN: wire.PSN(100 + i),
				}, 0))
				p.now += cnpInterval / 5
			}
			p.settle()
			cnps := 0
			for _, h := range *sent {
				if h.Opcode != wire.CNP {
					assert.Zero(t, h.Congestion)
					continue
				}
				cnps++
				assert.Equal(t, wire.Header{Opcode: wire.CNP, Migrated: true, Congestion: wire.BECN, PKey: wire.DefaultPKey, QPN: p.qa.Num}, h)
			}
			assert.Equal(t, want, cnps, "%v, class %#x", kind, class)
		}
	}
}

func TestCNPShrinksTheWindowOnceInARoundTrip(t *testing.T) {
	p := distantPair(t, ms)
	full := p.qa.peer.Window()
	p.a.inject(netip.AddrPortFrom(p.b.addr.Addr().Next(), wire.Port), p.cnp(p.qa))
	assert.Equal(t, full, p.qa.peer.Window(), "a CNP from a stranger")

	p.a.inject(p.b.addr, p.cnp(p.qa))
	reduced := p.qa.peer.Window()
	assert.Less(t, reduced, full)
	p.a.inject(p.b.addr, p.cnp(p.qa))
	assert.Equal(t, reduced, p.qa.peer.Window())
	p.now += 2 * ms
	p.a.inject(p.b.addr, p.cnp(p.qa))
	assert.Less(t, p.qa.peer.Window(), reduced)
}

// Nothing but CNPs paces UC, or the responses to a read that an adapter asks for whole.
func TestCNPsSlowWhatHasNoWindow(t *testing.T) {
	const size = 1 << 20
	for name, c := range map[string]struct {
		kind  driver.QPType
		start func(p *pair)
	}{
		"UC": {driver.UC, func(p *pair) { p.send(p.qb, driver.SendWR{Op: driver.OpWrite, SGL: []driver.SGE{p.b.sge(0, size)}}) }},
		"read responses": {driver.RC, func(p *pair) {
			h := p.request(wire.ReadRequest, int(p.qb.Expected))
			h.Length = size
			p.b.inject(p.a.addr, encode(h, 0))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, 1, c.kind, size, usualAttr())
			sent, at := p.record(p.b, loseAll)
			takes := func() time.Duration {
				began := p.now
				*sent = nil
				c.start(p)
				p.settle()
				require.Len(t, *sent, size>>10)
				return (*at)[len(*at)-1] - began
			}
			assert.Zero(t, takes())
			for range 20 {
				p.b.inject(p.a.addr, p.cnp(p.qb))
				p.now += ms
			}
			assert.Greater(t, takes(), 10*ms)
			p.now += 10 * time.Second
			takes()
			p.now += 10 * time.Second
			assert.Zero(t, takes(), "it is back at full speed")
		})
	}
}
