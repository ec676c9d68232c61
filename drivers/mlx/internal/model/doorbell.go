//go:build linux && (amd64 || arm64)

package model

import (
	"bytes"

	"github.com/verbena/verbena/internal/rig/fakekernel"
)

// uar is a page of doorbells.
type uar struct {
	number    uint32
	offset    uint64 // for mmap
	combining bool
	registers [4]register
}

// register is a BlueFlame register, which has two buffers.
type register struct {
	turn   uint64 // the buffer that the next WQE must come through
	wqe    []byte // the one that is coming through, as the ring has it
	copied int
}

func (c *context) uarAt(offset uint64) *uar {
	for _, u := range c.uars {
		if u != nil && offset-u.offset < pageSize {
			return u
		}
	}
	return nil
}

func (d *Device) doorbell(ctx *fakekernel.Context, store fakekernel.Store) {
	if d.config.Mode == Script {
		d.stores = append(d.stores, store)
	}
	u := stateOf(ctx).uarAt(store.Offset)
	if u == nil || store.Width != 8 {
		d.fault("a store of %d bytes at %#x is no doorbell", store.Width, store.Offset)
		return
	}
	const arm, send, buffer = 0x20, 0x800, blueFlameSize / 2
	value := host.AppendUint64(nil, store.Value)
	switch at := store.Offset - u.offset; {
	case at == arm:
		d.arm(u, value)
	case at < send || at >= 0x1000 || !u.combining && at%buffer != 0:
		d.fault("UAR %#x has no register at %#x", u.number, at)
	case !u.combining:
		d.ringSend(u, value)
	case at%buffer == 0:
		// A card cannot tell a doorbell from the start of a copy either, and then reads the ring.
		r := &u.registers[(at-send)/blueFlameSize]
		if r.copied > 8 && r.copied < len(r.wqe) {
			d.fault("a BlueFlame copy ended after %d of %d bytes", r.copied, len(r.wqe))
		}
		if at/buffer%2 != r.turn {
			d.fault("the BlueFlame buffer at %#x is used out of turn", at)
		}
		*r = register{turn: at/buffer%2 ^ 1, wqe: d.ringSend(u, value), copied: 8}
	default:
		r := &u.registers[(at-send)/blueFlameSize]
		if at/buffer%2 == r.turn || int(at%buffer) != r.copied || !bytes.HasPrefix(beyond(r.wqe, r.copied), value) {
			d.fault("the BlueFlame store of % x at %#x does not continue, after %d bytes, the WQE % x", value, at, r.copied, r.wqe)
		}
		r.copied += 8
	}
}

// ringSend fetches the WQEs that a doorbell announces. It returns the basic
// blocks of the last, whose first 8 bytes the doorbell has to be.
func (d *Device) ringSend(u *uar, value []byte) []byte {
	q := d.qp(be.Uint32(value[4:]) >> 8)
	if q == nil || q.uar != u {
		d.fault("the doorbell % x names no QP of UAR %#x", value, u.number)
		return nil
	}
	last, alive := d.fetchSends(q)
	if alive && !bytes.HasPrefix(last, value) {
		d.fault("the doorbell % x is not of the last WQE that the record announces, % x", value, last)
	}
	d.pushSends(q)
	return last
}

// recordReader reads many doorbell records, each page of them once.
type recordReader map[recordPage][]byte

type recordPage struct {
	memory *fakekernel.Memory
	addr   uint64
}

// word returns a word of a record, unless the program has died.
func (r recordReader) word(memory *fakekernel.Memory, addr uint64) (value uint32, alive bool) {
	key := recordPage{memory, addr &^ (pageSize - 1)}
	if r[key] == nil {
		page := make([]byte, pageSize)
		if memory.Read(key.addr, page) != nil {
			return 0, false
		}
		r[key] = page
	}
	return be.Uint32(r[key][addr-key.addr:]), true
}

func readWord(o *fakekernel.Object, addr uint64) (value uint32, alive bool) {
	var word [4]byte
	err := o.Context.Memory.Read(addr, word[:])
	return be.Uint32(word[:]), err == nil
}
