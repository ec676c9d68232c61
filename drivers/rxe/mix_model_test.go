package rxe_test

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"github.com/verbena/verbena/verbs"
)

// This file plans a random mix of requests, and carries each out at once on plain
// copies of the memory. It knows nothing of packets, rings or paths.

const (
	// An arena begins with a pool that requests use at will. The rest is handed
	// out once in each mix, for receives and for the results of reads and atomics.
	poolSize  = 1<<20 + 8<<10
	arenaSize = poolSize + 3<<19

	mixDepth  = 16
	mixSGEs   = 4
	mixInline = 300
)

// arena is a region, and what the model says that it holds.
type arena struct {
	mr    *verbs.MR
	model []byte
	used  int
}

// arenas are one end's memory: from Alloc, and from the heap.
type arenas [2]*arena

func newArenas(pd *verbs.PD, seed byte) (all arenas) {
	regions := []*verbs.MR{must(pd.Alloc(arenaSize, everyRight)), must(pd.Register(make([]byte, arenaSize), everyRight))}
	for i, mr := range regions {
		scramble(mr.Bytes()[:poolSize], seed+byte(i))
		all[i] = &arena{mr: mr, model: slices.Clone(mr.Bytes())}
	}
	return all
}

// piece is a part of an arena.
type piece struct {
	*arena
	offset, length int
}

func (p piece) bytes() []byte { return p.model[p.offset:][:p.length] }

func (p piece) remote() verbs.RemoteBuffer { return p.mr.Remote().Slice(p.offset, p.length) }

func (p piece) overlaps(q piece) bool {
	return p.arena == q.arena && p.offset < q.offset+q.length && q.offset < p.offset+p.length
}

type pieces []piece

func (ps pieces) sgl() (list []verbs.SGE) {
	for _, p := range ps {
		list = append(list, p.mr.Slice(p.offset, p.length))
	}
	return list
}

func (ps pieces) gather() (data []byte) {
	for _, p := range ps {
		data = append(data, p.bytes()...)
	}
	return data
}

func (ps pieces) scatter(data []byte) {
	for _, p := range ps {
		data = data[copy(p.bytes(), data):]
	}
}

// step is one request, with the completions that it must give.
type step struct {
	request  verbs.SendWR
	size     int
	receive  verbs.RecvWR
	received verbs.WC
}

// planner draws the steps of one mix.
type planner struct {
	*rand.Rand
	mtu           int
	local, remote arenas

	unfenced   pieces // what reads since the last fence read at the peer
	results    pieces // where reads and atomics put their results
	unsignaled int    // requests since the last signaled one
}

func newPlanner(seed uint64, mtu int, local, remote arenas) *planner {
	for _, a := range slices.Concat(local[:], remote[:]) {
		a.used = poolSize
	}
	return &planner{Rand: rand.New(rand.NewPCG(seed, 0)), mtu: mtu, local: local, remote: remote}
}

func (p *planner) oneIn(n int) bool { return p.IntN(n) == 0 }

// size returns one near a size at which a device may change its method.
func (p *planner) size() int {
	edges := []int{0, 0, 48, 48, 256, 256, p.mtu, p.mtu, 2 * p.mtu, 8 << 10, 8 << 10, 16 << 10, 16 << 10, 128 << 10}
	size := edges[p.IntN(len(edges))]
	if p.oneIn(40) {
		size = 1 << 20
	}
	if p.oneIn(4) {
		size += p.IntN(65) - 32
	} else {
		size += p.IntN(3) - 1
	}
	size = max(size, 0)
	for _, a := range slices.Concat(p.local[:], p.remote[:]) {
		if arenaSize-a.used < size+64<<10 {
			return size % 300
		}
	}
	return size
}

func (p *planner) inPool(of arenas, length int) piece {
	a := of[p.IntN(2)]
	if p.oneIn(2) { // a crowded corner, where the order of requests shows
		return piece{a, p.IntN(4096), length}
	}
	return piece{a, p.IntN(poolSize - length), length}
}

func (p *planner) unused(of arenas, length int) piece {
	a := of[p.IntN(2)]
	offset := a.used + p.IntN(8)
	a.used = offset + length
	return piece{a, offset, length}
}

// split finds a place for each of up to mixSGEs parts of size bytes.
func (p *planner) split(size int, of arenas, place func(arenas, int) piece) (ps pieces) {
	for len(ps) < mixSGEs-1 && size > 1 && p.oneIn(2) {
		length := 1 + p.IntN(size-1)
		ps = append(ps, place(of, length))
		size -= length
	}
	if size > 0 {
		ps = append(ps, place(of, size))
	}
	return ps
}

func (p *planner) fence(s *step) {
	s.request.Flags |= verbs.Fence
	p.unfenced = nil
}

// store notes that a step changes the peer's memory. Without a fence, an earlier
// read of those bytes could rightly return the old ones or the new.
func (p *planner) store(s *step, target piece) {
	if slices.ContainsFunc(p.unfenced, target.overlaps) {
		p.fence(s)
	}
	s.request.Remote = target.remote()
}

// payload gives a send or a write its bytes.
func (p *planner) payload(s *step) []byte {
	if len(p.results) > 0 && p.oneIn(8) {
		// A fence lets a request send what an earlier one has yet to fetch.
		source := p.results[p.IntN(len(p.results))]
		source.length = min(source.length, s.size)
		p.fence(s)
		s.size = source.length
		s.request.SGL = pieces{source}.sgl()
		return source.bytes()
	}
	sources := p.split(s.size, p.local, p.inPool)
	if s.size <= mixInline && p.oneIn(2) {
		s.request.Inline = sources.gather()
	} else {
		s.request.SGL = sources.sgl()
	}
	return sources.gather()
}

func (p *planner) planSend(s *step) {
	data := p.payload(s)
	buffers := p.split(s.size+p.IntN(2)*p.IntN(100), p.remote, p.unused)
	buffers.scatter(data)
	s.receive.SGL = buffers.sgl()
	s.received.Op = verbs.WCRecv
}

func (p *planner) planWrite(s *step) {
	data := p.payload(s)
	target := p.inPool(p.remote, s.size)
	p.store(s, target)
	copy(target.bytes(), data)
	s.received.Op = verbs.WCRecvWriteImm
}

func (p *planner) planRead(s *step) {
	source, results := p.inPool(p.remote, s.size), p.split(s.size, p.local, p.unused)
	results.scatter(source.bytes())
	s.request.SGL = results.sgl()
	s.request.Remote = source.remote()
	p.unfenced = append(p.unfenced, source)
	p.results = append(p.results, results...)
}

func (p *planner) planAtomic(s *step) {
	// On the heap, the race detector would not know what orders the device's
	// atomics with the test's reads.
	word, result := piece{p.remote[0], 8 * p.IntN(16), 8}, p.unused(p.local, 8)
	p.store(s, word)
	copy(result.bytes(), word.bytes())
	p.results = append(p.results, result)
	s.size = 8
	s.request.SGL = pieces{result}.sgl()
	s.request.Operand = p.Uint64()

	old := binary.NativeEndian.Uint64(word.bytes())
	s.request.Compare = old + p.Uint64N(2)
	if s.request.Op == verbs.OpFetchAdd {
		binary.NativeEndian.PutUint64(word.bytes(), old+s.request.Operand)
	} else if s.request.Compare == old {
		binary.NativeEndian.PutUint64(word.bytes(), s.request.Operand)
	}
}

var mixOpcodes = []verbs.Opcode{
	verbs.OpSend, verbs.OpSend, verbs.OpSendImm, verbs.OpWrite, verbs.OpWrite, verbs.OpWriteImm,
	verbs.OpRead, verbs.OpRead, verbs.OpFetchAdd, verbs.OpCompareSwap,
}

// plan returns n steps, whose IDs are their indexes. The last is signaled.
func (p *planner) plan(n int) []step {
	steps := make([]step, n)
	for i := range steps {
		s, op := &steps[i], mixOpcodes[p.IntN(len(mixOpcodes))]
		s.request = verbs.SendWR{ID: uint64(i), Op: op}
		s.size = p.size()
		if p.oneIn(10) {
			p.fence(s)
		}
		if i < n-1 && p.unsignaled < mixDepth/2-1 && p.oneIn(2) {
			s.request.Flags |= verbs.Unsignaled
			p.unsignaled++
		} else {
			p.unsignaled = 0
		}
		switch op {
		case verbs.OpSend, verbs.OpSendImm:
			p.planSend(s)
		case verbs.OpWrite, verbs.OpWriteImm:
			p.planWrite(s)
		case verbs.OpRead:
			p.planRead(s)
		default:
			p.planAtomic(s)
		}
		s.receive.ID = uint64(i)
		s.received.ID = uint64(i)
		s.received.Len = uint32(s.size)
		if op == verbs.OpSendImm || op == verbs.OpWriteImm {
			s.request.Imm = p.Uint32()
			s.received.Imm = s.request.Imm
			s.received.Flags = verbs.WCWithImm
		}
	}
	return steps
}
