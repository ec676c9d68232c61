//go:build linux && (amd64 || arm64)

package model

import (
	"slices"

	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/verbs/driver"
)

type cqe [64]byte

// cq is a completion queue.
type cq struct {
	ring
	object *fakekernel.Object
	number uint32
	record uint64
	uar    *uar

	produced, consumed uint32 // the second as last read from the record
	armed              arming
	events             uint32
}

type arming uint8

const (
	disarmed arming = iota
	armedSolicited
	armedNext
)

// unread returns how many entries the program has not handed back.
func (q *cq) unread() uint32 {
	if record, alive := readWord(q.object, q.record); alive {
		q.consumed = record
	}
	return (q.produced - q.consumed) & 0xffffff
}

// full reports whether only the entry for the mark of a resize is left.
func (q *cq) full() bool {
	return (q.produced-q.consumed)&0xffffff >= q.entries-1 && q.unread() >= q.entries-1
}

// write adds an entry. The byte with the owner bit goes last.
func (q *cq) write(e *cqe) {
	e[63] |= uint8(q.produced / q.entries % 2)
	addr, memory := q.entry(q.produced)+uint64(q.stride)-64, q.object.Context.Memory
	if memory.Write(addr, e[:63]) == nil { // else the program has died
		_ = memory.Write(addr+63, e[63:])
	}
	q.produced++
}

func (q *cq) notify() {
	q.armed = disarmed
	q.events++
	q.object.Notify()
}

// arm serves the doorbell of a CQ. One that does not carry the count of events
// so far is from before the last, and means nothing. If there are entries beyond
// the counter that it carries, the event comes at once.
func (d *Device) arm(u *uar, value []byte) {
	command, number := be.Uint32(value), be.Uint32(value[4:])
	i := slices.IndexFunc(d.cqs, func(q *cq) bool { return q.number == number && q.uar == u })
	if i < 0 {
		d.fault("the doorbell % x names no CQ of UAR %#x", value, u.number)
		return
	}
	q := d.cqs[i]
	if record, alive := readWord(q.object, q.record+4); alive && (record != command || command&0xce000000 != 0) {
		d.fault("CQ %#x is armed with %#x, and its record has %#x", number, command, record)
	}
	switch solicited := command>>24&1 != 0; {
	case command>>28 != q.events%4:
	case solicited:
		q.armed = max(q.armed, armedSolicited)
		q.object.Arm(true) // only the backend knows which completions are solicited
	case command&0xffffff != q.produced&0xffffff:
		q.notify()
	default:
		q.armed = armedNext
	}
}

func (d *Device) notified(o *fakekernel.Object) {
	if q := o.State.(*cq); q.armed == armedSolicited {
		q.notify()
	}
}

var syndromes = map[driver.Status]uint8{
	driver.StatusLocalLength: 0x01, driver.StatusLocalQPOperation: 0x02, driver.StatusLocalProtection: 0x04,
	driver.StatusFlushed: 0x05, driver.StatusWindowBind: 0x06, driver.StatusBadResponse: 0x10, driver.StatusLocalAccess: 0x11,
	driver.StatusRemoteInvalidRequest: 0x12, driver.StatusRemoteAccess: 0x13, driver.StatusRemoteOperation: 0x14,
	driver.StatusRetryExceeded: 0x15, driver.StatusRNRRetryExceeded: 0x16, driver.StatusRemoteAborted: 0x22,
}

// The kinds of CQE.
const (
	cqeSent, cqeWriteImm, cqeRecv, cqeRecvImm, cqeRecvInv = 0, 1, 2, 3, 4
	cqeSendError, cqeRecvError                            = 13, 14
)

// name says whose entry this is, and of what kind.
func (e *cqe) name(kind uint8, userIndex, qpn uint32, r *request) {
	be.PutUint32(e[32:], uint32(e[32])<<24|userIndex)
	be.PutUint32(e[56:], uint32(r.opcode)<<24|qpn)
	be.PutUint16(e[60:], r.counter)
	e[63] = kind << 4
}

// complete makes a CQE of a completion of the backend.
func (d *Device) complete(o, of *fakekernel.Object, wc *driver.WC) bool {
	r := d.inFlight[wc.ID]
	if r == nil {
		return true // its queue has been reset since
	}
	delete(d.inFlight, wc.ID)
	var e cqe
	be.PutUint32(e[44:], wc.Len)
	failed := wc.Status != driver.StatusSuccess
	if failed {
		e[55] = syndromes[wc.Status]
		if r.syndrome != 0 && wc.Status != driver.StatusFlushed {
			e[55] = r.syndrome
		}
	}
	if r.qp != nil {
		r.qp.running = r.qp.running[1:]
		switch {
		case failed:
			e.name(cqeSendError, r.qp.userIndex, wc.QPN, r)
		case r.signaled:
			e.name(cqeSent, r.qp.userIndex, wc.QPN, r)
		default:
			return true
		}
	} else if !d.describeReceive(&e, r, of, wc) {
		return true
	}

	q := o.State.(*cq)
	if q.full() {
		return false
	}
	d.scatter(q, &e, r, scatterable(r, of, wc))
	q.write(&e)
	if q.armed == armedNext {
		q.notify()
	}
	return true
}

// describeReceive fills in the CQE of a receive, unless its QP is gone.
func (d *Device) describeReceive(e *cqe, r *request, of *fakekernel.Object, wc *driver.WC) bool {
	from := r.receiver
	delete(from.taken, uint32(r.counter)%from.entries)
	userIndex := from.userIndex
	if from.linked && from.object.Domain == nil {
		if of == nil {
			return false
		}
		userIndex = of.State.(*qp).userIndex
	}
	kind, extra := uint8(cqeRecv), uint32(wc.PKeyIndex)
	switch {
	case wc.Status != driver.StatusSuccess:
		e.name(cqeRecvError, userIndex, wc.QPN, r)
		return true
	case wc.Op == driver.WCRecvWriteImm:
		kind, extra = cqeWriteImm, wc.Imm
	case wc.Flags&driver.WCWithImm != 0:
		kind, extra = cqeRecvImm, wc.Imm
	case wc.Flags&driver.WCWithInv != 0:
		kind, extra = cqeRecvInv, wc.Imm
	}
	be.PutUint32(e[36:], extra)
	d.describeSender(e, r, wc)
	e.name(kind, userIndex, wc.QPN, r)
	return true
}
