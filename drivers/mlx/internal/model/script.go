//go:build linux && (amd64 || arm64)

package model

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/verbena/verbena/internal/rig/fakekernel"
)

// Improvise completes some of the outstanding requests of a device in mode
// Script, and returns how many CQEs it wrote. The seed chooses the requests, their
// outcomes and every byte that does not name them, so two devices in the same
// state write the same.
func (d *Device) Improvise(seed uint64) (written int) {
	random := rand.New(rand.NewPCG(seed, 0))
	d.Do(func() {
		d.sync()
		for range random.IntN(24) {
			q := d.qps[random.IntN(len(d.qps))]
			complete := d.improviseSend
			if random.IntN(2) == 0 {
				complete = d.improviseReceive
			}
			if complete(q, random) {
				written++
			}
		}
	})
	return written
}

var everySyndrome = append(slices.Sorted(maps.Values(syndromes)), 0x00, 0x03, 0x17, 0x23, 0xff)

// noise returns a CQE of random bytes, and whether it is to be of a failure.
func noise(random *rand.Rand) (e *cqe, failed bool) {
	e = new(cqe)
	for i := range e {
		e[i] = uint8(random.Uint32())
	}
	if failed = random.IntN(4) == 0; failed {
		e[54], e[55] = e[54]&0x7f, everySyndrome[random.IntN(len(everySyndrome))] // never a page fault
	}
	return e, failed
}

func (d *Device) improviseSend(q *qp, random *rand.Rand) bool {
	if len(q.waiting) == 0 || q.object.SendCQ.State.(*cq).full() {
		return false
	}
	e, failed := noise(random)
	kind, skipped := uint8(cqeSent), random.IntN(len(q.waiting))
	if failed {
		kind = cqeSendError
	}
	e.name(kind, q.userIndex, q.number, q.waiting[skipped])
	q.waiting = q.waiting[skipped+1:]
	q.object.SendCQ.State.(*cq).write(e)
	return true
}

func (d *Device) improviseReceive(q *qp, random *rand.Rand) bool {
	from, to, userIndex := q.recv, q.object.RecvCQ, q.userIndex
	if q.object.SRQ != nil {
		from = q.object.SRQ.State.(*receiver)
	} else if to == nil { // an XRC QP, which stands in for whichever delivers to the XRC SRQ
		if i := slices.IndexFunc(d.receivers, func(r *receiver) bool { return r.object.Domain != nil }); i >= 0 {
			from, to, userIndex = d.receivers[i], d.receivers[i].object.RecvCQ, d.receivers[i].userIndex
		}
	}
	if from == nil || len(from.waiting) == 0 || to.State.(*cq).full() {
		return false
	}
	i := 0
	if from.linked {
		i = random.IntN(len(from.waiting))
	}
	r := from.waiting[i]
	from.waiting = slices.Delete(from.waiting, i, i+1)
	delete(from.taken, uint32(r.counter)%from.entries)
	e, failed := noise(random)
	kind := uint8(cqeWriteImm + random.IntN(4))
	if failed {
		kind = cqeRecvError
	}
	e.name(kind, userIndex, q.number, r)
	to.State.(*cq).write(e)
	return true
}

// Snapshot is all that a program has told a device in mode Script.
type Snapshot struct {
	// Memory holds each ring and each doorbell record, by a name such as
	// "QP 0xa5c301 send ring".
	Memory map[string][]byte
	// Stores are those to doorbells since the last snapshot, in order.
	Stores []fakekernel.Store
	// Scatters is set if any QP lets the device put data in a CQE.
	Scatters bool
}

// Snapshot reads the memory of the program, which must be at rest. Of each SRQ it
// takes the first srqWQEs: libmlx5 keeps spare ones behind those, for page faults.
func (d *Device) Snapshot(srqWQEs int) Snapshot {
	s := Snapshot{Memory: map[string][]byte{}}
	d.Do(func() {
		take := func(o *fakekernel.Object, addr, size uint64, format string, args ...any) {
			b := make([]byte, size)
			if err := o.Context.Memory.Read(addr, b); err != nil {
				d.fault("reading %d bytes at %#x: %v", size, addr, err)
			}
			s.Memory[fmt.Sprintf(format, args...)] = b
		}
		for _, q := range d.cqs {
			take(q.object, q.addr, q.size(), "CQ %#x ring", q.number)
			take(q.object, q.record, 8, "CQ %#x record", q.number)
		}
		for _, q := range d.qps {
			s.Scatters = s.Scatters || q.scatter != scatterMode{}
			take(q.object, q.addr, q.size(), "QP %#x send ring", q.number)
			take(q.object, q.record, 8, "QP %#x record", q.number)
			if q.recv != nil {
				take(q.object, q.recv.addr, q.recv.size(), "QP %#x receive ring", q.number)
			}
		}
		for _, r := range d.receivers {
			if r.linked {
				kind := map[bool]string{false: "SRQ", true: "XRC SRQ"}[r.object.Domain != nil]
				take(r.object, r.addr, uint64(srqWQEs)*uint64(r.stride), "%s ring", kind)
				take(r.object, r.record, 4, "%s record", kind)
			}
		}
		s.Stores, d.stores = d.stores, nil
	})
	return s
}
