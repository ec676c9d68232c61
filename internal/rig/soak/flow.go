package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/verbena/verbena/verbs"
)

// Each direction has its own half of both regions: a counter for atomics, and a
// slot for each request of a batch.
const (
	slots      = 8
	maxPayload = 128 << 10
	guardLen   = 64 // on both sides of a payload
	slotLen    = maxPayload + 4*guardLen
	halfLen    = 8 + slots*slotLen
	regionLen  = 2 * halfLen
)

// errWrong marks what no fault excuses.
var errWrong = errors.New("wrong result")

// afterHarm is a failure that came once the connection's ending had begun.
type afterHarm struct{ error }

// flow is the requests of one direction.
type flow struct {
	c        *connection
	from, to *end
	base     int
	noise    *rand.ChaCha8
	random   *rand.Rand
	counter  uint64 // as it should be at the peer
	lastID   uint64
}

func newFlow(c *connection, from, to *end, direction int) *flow {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], c.random.Uint64())
	noise := rand.NewChaCha8(seed)
	return &flow{c: c, from: from, to: to, base: direction * halfLen, noise: noise, random: rand.New(noise)}
}

// request is a work request and what it should leave behind.
type request struct {
	verbs.SendWR
	receive *verbs.RecvWR
	target  *end
	at      int    // of want, in the target's region
	want    []byte // the payload between its guards
}

var opcodes = []verbs.Opcode{verbs.OpSend, verbs.OpSendImm, verbs.OpWrite, verbs.OpWriteImm, verbs.OpRead, verbs.OpFetchAdd, verbs.OpCompareSwap}

func (f *flow) prepare(slot int) (r request, err error) {
	f.lastID++
	r = request{SendWR: verbs.SendWR{ID: f.lastID, Op: opcodes[f.random.IntN(len(opcodes))], Imm: f.random.Uint32()}, target: f.to}
	r.at = f.base + 8 + slot*slotLen + f.random.IntN(guardLen)
	size, at := f.random.IntN(1+maxPayload>>f.random.IntN(17)), r.at+guardLen
	isAtomic := r.Op == verbs.OpFetchAdd || r.Op == verbs.OpCompareSwap
	if isAtomic {
		size = 8
	}
	r.want = make([]byte, size+2*guardLen)
	_, _ = f.noise.Read(r.want) // never fails
	payload, split := r.want[guardLen:][:size], f.random.IntN(size+1)
	r.SGL, r.Remote = []verbs.SGE{f.from.mr.Slice(at, split), f.from.mr.Slice(at+split, size-split)}, f.to.mr.Remote().Slice(at, size)

	switch {
	case isAtomic:
		binary.NativeEndian.PutUint64(payload, f.counter)
		r.target, r.SGL, r.Remote = f.from, []verbs.SGE{f.from.mr.Slice(at, 8)}, f.to.mr.Remote().Slice(f.base, 8)
		r.Compare, r.Operand = f.counter, f.random.Uint64()
		if f.counter += r.Operand; r.Op == verbs.OpCompareSwap {
			f.counter = r.Operand
		}
	case r.Op == verbs.OpRead:
		r.target, err = f.from, f.to.store(at, payload)
	case size <= f.from.qp.Cap().Inline && f.random.IntN(2) == 0:
		r.SGL, r.Inline = nil, payload
	default:
		err = f.from.store(at, payload)
	}
	if r.target == f.to && r.Op != verbs.OpWrite {
		r.receive = &verbs.RecvWR{ID: r.ID, SGL: []verbs.SGE{f.to.mr.Slice(at, size+guardLen)}}
	}
	before := bytes.Clone(r.want)
	for i := range payload {
		before[guardLen+i] ^= 0xff
	}
	return r, errors.Join(err, r.target.store(r.at, before))
}

func (e *end) store(at int, data []byte) error {
	return e.memory.touch(func() error {
		copy(e.mr.Bytes()[at:], data)
		return nil
	})
}

// batch posts some requests, and checks each as it completes.
func (f *flow) batch() (err error) {
	defer func() {
		if err != nil && !errors.Is(err, errWrong) && f.c.harmed.Load() {
			err = afterHarm{err}
		}
	}()
	var requests []request
	var sends []verbs.SendWR
	var receives []verbs.RecvWR
	for slot := range 1 + f.random.IntN(slots) {
		r, err := f.prepare(slot)
		if err != nil {
			return err
		}
		if requests, sends = append(requests, r), append(sends, r.SendWR); r.receive != nil {
			receives = append(receives, *r.receive)
		}
	}
	early := len(receives)
	if f.random.IntN(4) == 0 {
		early /= 2 // the peer may not be ready
	}
	if _, err := f.to.postRecv(receives[:early]...); err != nil {
		return err
	}
	if _, err := f.from.qp.PostSend(sends...); err != nil {
		return err
	}
	if _, err := f.to.postRecv(receives[early:]...); err != nil {
		return err
	}
	for _, r := range requests {
		if err := f.check(&r); err != nil {
			return fmt.Errorf("request %d, %v of %d bytes: %w", r.ID, r.Op, len(r.want)-2*guardLen, err)
		}
	}
	return nil
}

func (f *flow) check(r *request) error {
	size := len(r.want) - 2*guardLen
	if _, err := complete(f.from.sends, r.ID); err != nil {
		return err
	}
	if r.receive != nil {
		wc, err := complete(f.to.receives, r.ID)
		if err != nil {
			return err
		}
		if int(wc.Len) != size || r.Op != verbs.OpSend && wc.Imm != r.Imm {
			return fmt.Errorf("%w: the receive completed as %+v", errWrong, wc)
		}
	}
	return r.target.memory.touch(func() error {
		if !bytes.Equal(r.want, r.target.mr.Bytes()[r.at:][:len(r.want)]) {
			return fmt.Errorf("%w: the payload or the bytes around it differ", errWrong)
		}
		f.c.requests.Add(1)
		f.c.bytes.Add(uint64(size))
		return nil
	})
}

// complete waits with no deadline: the watchdog has one, and tells more.
func complete(cq *verbs.CQ, id uint64) (verbs.WC, error) {
	var wcs [1]verbs.WC
	if _, err := cq.Wait(context.Background(), wcs[:]); err != nil {
		return verbs.WC{}, err
	}
	if wcs[0].ID != id {
		return verbs.WC{}, fmt.Errorf("%w: request %d completed in its place, with status %s", errWrong, wcs[0].ID, wcs[0].Status.String())
	}
	return wcs[0], wcs[0].Err()
}
