//go:build linux && (amd64 || arm64)

package model

import (
	"errors"
	"maps"
	"slices"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/verbs/driver"
)

// qp is a queue pair, and its ring is the send queue.
type qp struct {
	ring
	object            *fakekernel.Object
	number, userIndex uint32
	record            uint64
	uar               *uar
	recv              *receiver // nil if it has no receive queue
	scatter           scatterMode
	sges, inline      int // what the backend's send queue takes

	path abi.QPDest // as the program set them
	peer uint32

	sendState
}

// sendState is what a move to RESET clears.
type sendState struct {
	ready     bool       // in a state that takes requests
	fetched   uint16     // counts basic blocks
	waiting   []*request // fetched, and not yet in the backend
	running   []*request // in the backend
	needFence bool
	lastPath  driver.AHAttr // of the last datagram that the backend was given
}

// request is a WQE that has been fetched.
type request struct {
	qp       *qp       // of a send
	receiver *receiver // of a receive
	counter  uint16    // what its CQE calls it
	stale    bool      // its queue has been reset or destroyed

	wr       driver.SendWR // a receive has only SGL
	opcode   uint8
	signaled bool
	path     driver.AHAttr
	edit     *keyEdit
	syndrome uint8 // if the device itself finds fault with it
}

func (d *Device) qp(number uint32) *qp {
	if i := slices.IndexFunc(d.qps, func(q *qp) bool { return q.number == number }); i >= 0 {
		return d.qps[i]
	}
	return nil
}

func (q *qp) moved(to driver.QPState) {
	if to == driver.StateReset {
		q.forget()
	} else if q.recv != nil {
		q.recv.on = true
	}
}

func (q *qp) forget() {
	for _, r := range q.running {
		r.stale = true
	}
	q.sendState = sendState{}
	if q.recv != nil {
		q.recv.forget()
	}
}

func (d *Device) dropStale() {
	maps.DeleteFunc(d.inFlight, func(_ uint64, r *request) bool { return r.stale })
}

// fetchSends reads the WQEs up to the doorbell record, and returns the last.
func (d *Device) fetchSends(q *qp) (last []byte, alive bool) {
	record, alive := readWord(q.object, q.record+4)
	if !alive {
		return nil, false
	}
	oldest := q.fetched
	if len(q.running) > 0 {
		oldest = q.running[0].counter
	} else if len(q.waiting) > 0 {
		oldest = q.waiting[0].counter
	}
	if record > 0xffff || uint32(uint16(record)-oldest) > q.entries {
		d.fault("QP %#x: the record is at %#x, and the %d blocks of the ring are in use from %#x on", q.number, record, q.entries, oldest)
		return nil, false
	}
	blocks := q.read(q.object, uint32(q.fetched), uint32(uint16(record)-q.fetched))
	for alive = blocks != nil; len(blocks) > 0; blocks = blocks[len(last):] {
		size := int(blocks[7]&0x3f) * 16
		if size == 0 || size > len(blocks) || blocks[0] != 0 || be.Uint16(blocks[1:]) != q.fetched || be.Uint32(blocks[4:])>>6 != q.number<<2 {
			d.fault("QP %#x: block %#x starts no WQE of its own within the record: % x", q.number, q.fetched, blocks[:16])
			return nil, false
		}
		last = blocks[:(size+63)&^63]
		q.waiting = append(q.waiting, d.parse(q, last[:size]))
		q.fetched += uint16(len(last) / 64)
	}
	return last, alive
}

// pushSends gives the backend what it has room for. All are signaled there, so
// that the model knows how far the queue has come.
func (d *Device) pushSends(q *qp) {
	if len(q.waiting) == 0 || d.config.Mode != Execute {
		return
	}
	if q.ready = q.ready || q.object.QPState() >= driver.StateRTS; !q.ready {
		return
	}
	for len(q.waiting) > 0 {
		r := q.waiting[0]
		if d.config.InfiniBand && r.path != q.lastPath && len(q.running) > 0 {
			return // the receiver will look at lastPath
		}
		wr := d.resolve(r)
		wr.ID, wr.Flags = d.lastID+1, wr.Flags|driver.FlagSignaled
		if _, err := q.object.PostSend([]driver.SendWR{wr}); err != nil {
			if !errors.Is(err, driver.ErrQueueFull) {
				d.fault("QP %#x: the backend refuses %+v: %v", q.number, wr, err)
				q.waiting = nil
			}
			return
		}
		d.lastID++
		d.inFlight[d.lastID], q.lastPath = r, r.path
		q.waiting, q.running = q.waiting[1:], append(q.running, r)
	}
}

// resolve finds the backend's objects for a request. In place of one that must
// fail, it returns a send with a key that no region has, which fails in its turn.
func (d *Device) resolve(r *request) driver.SendWR {
	wr, o := r.wr, r.qp.object
	if r.edit != nil && r.syndrome == 0 {
		r.syndrome = r.edit.resolve(o.Context, &wr)
	}
	if o.Type == driver.UD {
		path, qpn := d.routeDatagram(r)
		var err error
		if wr.AH, err = o.AH(path); err != nil {
			r.syndrome = syndromes[driver.StatusLocalQPOperation]
			wr.AH, _ = o.AH(driver.AHAttr{Port: 1, GID: d.gids[0].GID, GIDIndex: d.gids[0].Index})
		}
		wr.RemoteQPN = qpn
	}
	if r.syndrome != 0 {
		return driver.SendWR{Op: driver.OpSend, AH: wr.AH, RemoteQPN: noQP, SGL: []driver.SGE{{Length: 1, LKey: invalidKey}}}
	}
	return wr
}
