package roce

import (
	"fmt"

	"github.com/verbena/verbena/drivers/rxe/internal/dma"
	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/internal/mirror"
	"github.com/verbena/verbena/verbs/driver"
)

// PD is a protection domain. Only its identity matters.
type PD struct{ _ byte }

// grant is what a key gives access to: a region, or a window onto one.
type grant struct {
	pd     *PD
	key    uint32
	access driver.Access
	base   uint64 // the address of mem[0]
	mem    []byte
	region *Region       // nil while a window is not bound, and once freed
	window driver.MWType // 0 for a region
	qp     *QP           // the only one that a type 2 window serves
}

// Region is a memory region.
type Region struct {
	grant
	// Shared is set by the owner if peers on this host can map the memory.
	Shared  *link.Region
	far     *mirror.Region
	windows int
}

// Register makes a region of mem, whose first byte has the address iova.
func (e *Engine) Register(pd *PD, mem []byte, iova uint64, access driver.Access, far *mirror.Region) *Region {
	r := &Region{grant: grant{pd: pd, access: access, base: iova, mem: mem}, far: far}
	r.region = r
	e.addGrant(&r.grant)
	return r
}

func (e *Engine) addGrant(g *grant) { g.key = e.keys.add(e.Random, g)<<8 | e.Random.Uint32N(256) }

// Key returns the key of a region, which is both local and remote, or of a window.
func (g *grant) Key() uint32 { return g.key }

// Deregister ends all access to a region. Keys are looked up for every packet,
// so nothing else refers to the memory.
func (e *Engine) Deregister(r *Region) error {
	if r.windows > 0 {
		return fmt.Errorf("%w: %d windows are bound to the region", driver.ErrBusy, r.windows)
	}
	e.keys.remove(r.key >> 8)
	r.region, r.mem = nil, nil
	return nil
}

// piece is registered memory that has passed its checks.
type piece struct {
	mem    []byte
	region *Region // nil for inline data and for no bytes
}

// bytes returns the memory, for reading.
func (p *piece) bytes() []byte {
	if p.region != nil {
		p.region.far.Fetch(p.mem)
	}
	return p.mem
}

func (p *piece) write(from []byte) {
	dma.Copy(p.mem, from)
	if p.region != nil {
		p.region.far.Store(p.mem)
	}
}

// span returns length bytes at addr, if the grant covers them with those rights.
func (g *grant) span(pd *PD, key uint32, addr, length uint64, need driver.Access) ([]byte, bool) {
	if g == nil || g.key != key || g.pd != pd || g.region == nil || g.access&need != need {
		return nil, false
	}
	// An address below base wraps around to an offset beyond any region.
	offset, size := addr-g.base, uint64(len(g.mem))
	if offset > size || length > size-offset {
		return nil, false
	}
	return g.mem[offset : offset+length], true
}

// remote checks a peer's access through q. An access to no bytes needs no key.
func (q *QP) remote(pd *PD, key uint32, addr uint64, length uint32, need driver.Access) (piece, bool) {
	if length == 0 {
		return piece{}, true
	}
	g := q.e.keys.get(key >> 8)
	mem, ok := g.span(pd, key, addr, uint64(length), need)
	if !ok || g.window == driver.MWType2 && g.qp != q {
		return piece{}, false
	}
	return piece{mem, g.region}, true
}

// local returns the pieces that hold length bytes at offset in a list, which
// is long enough. They are valid until the next call. It checks the whole of each
// SGE that it touches.
func (e *Engine) local(pd *PD, sgl []driver.SGE, offset, length uint32, need driver.Access) ([]piece, bool) {
	n := 0
	for i := 0; length > 0; i++ {
		sge := &sgl[i]
		if offset >= sge.Length {
			offset -= sge.Length
			continue
		}
		g := e.keys.get(sge.LKey >> 8)
		mem, ok := g.span(pd, sge.LKey, sge.Addr, uint64(sge.Length), need)
		if !ok || g.window != 0 {
			return nil, false
		}
		take := min(length, sge.Length-offset)
		e.pieces[n] = piece{mem[offset : offset+take], g.region}
		n, offset, length = n+1, 0, length-take
	}
	return e.pieces[:n], true
}

// scatter copies data to offset in a list, which is long enough.
func (e *Engine) scatter(pd *PD, sgl []driver.SGE, offset uint32, data []byte) bool {
	pieces, ok := e.local(pd, sgl, offset, uint32(len(data)), driver.LocalWrite)
	for i := range pieces {
		pieces[i].write(data)
		data = data[len(pieces[i].mem):]
	}
	return ok
}

// gather returns a packet's payload in one piece, which is valid until the next call.
func (e *Engine) gather(pieces []piece) []byte {
	if len(pieces) == 1 {
		return pieces[0].bytes()
	}
	n := 0
	for i := range pieces {
		dma.Copy(e.joined[n:], pieces[i].bytes())
		n += len(pieces[i].mem)
	}
	return e.joined[:n]
}

// plain returns the memory of an SGE that passes the checks of local and needs
// nothing but a copy, and otherwise nil.
func (e *Engine) plain(pd *PD, sge *driver.SGE, need driver.Access) []byte {
	g := e.keys.get(sge.LKey >> 8)
	if mem, ok := g.span(pd, sge.LKey, sge.Addr, uint64(sge.Length), need); ok && g.window == 0 && g.region.far == nil {
		return mem
	}
	return nil
}
