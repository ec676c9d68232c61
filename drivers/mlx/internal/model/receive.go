//go:build linux && (amd64 || arm64)

package model

import (
	"errors"

	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/verbs/driver"
)

// receiver is the receive queue of a QP, or an SRQ.
type receiver struct {
	ring
	object    *fakekernel.Object
	record    uint64
	userIndex uint32 // of its QP, or its own if it is an XRC SRQ
	linked    bool   // each WQE starts with the index of the next, as in an SRQ
	sges      int    // what the backend's queue takes

	on      bool // a QP in state RESET does not look at its record
	fetched uint16
	head    uint16              // the next WQE, if linked
	taken   map[uint32]*request // fetched and not completed, by index
	waiting []*request          // those that are not yet in the backend
}

func (r *receiver) forget() {
	for _, request := range r.taken {
		request.stale = true
	}
	r.on, r.fetched, r.taken, r.waiting = false, 0, nil, nil
}

// fetchReceives reads the WQEs up to the doorbell record. A card would read each
// only when a message needs it, which a correct program cannot tell.
func (d *Device) fetchReceives(r *receiver, records recordReader) {
	if !r.on {
		return
	}
	record, alive := records.word(r.object.Context.Memory, r.record)
	for ; alive && r.fetched != uint16(record); r.fetched++ {
		counter := r.fetched
		if r.linked {
			counter = r.head
		}
		index := uint32(counter) % r.entries
		wqe := r.read(r.object, index, 1)
		if wqe == nil {
			return
		}
		if r.linked {
			r.head, wqe = be.Uint16(wqe[2:]), wqe[16:]
		}
		next := &request{receiver: r, counter: counter, wr: driver.SendWR{SGL: parseList(wqe, true)}}
		if r.taken[index] != nil || uint32(r.head) >= r.entries || len(next.wr.SGL) > r.sges {
			d.fault("receive WQE %d of %d is posted twice, is too long, or links to %d: % x", index, r.entries, r.head, wqe)
			r.on = false
			return
		}
		if r.taken == nil {
			r.taken = map[uint32]*request{}
		}
		r.taken[index], r.waiting = next, append(r.waiting, next)
	}
}

func (d *Device) pushReceives(r *receiver) {
	for ; len(r.waiting) > 0 && d.config.Mode == Execute; r.waiting = r.waiting[1:] {
		if _, err := r.object.PostRecv([]driver.RecvWR{{ID: d.lastID + 1, SGL: r.waiting[0].wr.SGL}}); err != nil {
			if !errors.Is(err, driver.ErrQueueFull) {
				d.fault("the backend refuses a receive: %v", err)
				r.waiting = nil
			}
			return
		}
		d.lastID++
		d.inFlight[d.lastID] = r.waiting[0]
	}
}

// access reads or writes the first bytes of the request's buffers, through their
// keys. Either fails only if the program has died.
func (r *request) access(ctx *fakekernel.Context, b []byte, move func(addr uint64, b []byte) error) {
	for _, sge := range r.wr.SGL {
		n := min(len(b), int(sge.Length))
		if mr := regionOf(ctx, sge.LKey); mr != nil {
			place := mr.State.(region)
			_ = move(sge.Addr-place.iova+place.start, b[:n])
		}
		b = b[n:]
	}
}
