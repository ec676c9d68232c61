//go:build amd64 || arm64

package queue

import (
	"github.com/verbena/verbena/verbs/driver"
)

// Recv is the receive queue of one QP. One goroutine may post while another
// polls. It has no doorbell: the device reads the record when it needs a WQE.
type Recv struct {
	ring   []segment
	sges   int
	ids    []uint64
	record *Record

	// As in Send.
	posted, freed counter
}

// NewRecv returns an empty receive queue.
func NewRecv(shape RecvShape, ring []byte, record *Record) *Recv {
	return &Recv{ring: view[segment](ring), sges: shape.SGE, ids: make([]uint64, shape.WQEs), record: record}
}

// Reset forgets all requests. Nothing may post or poll meanwhile.
func (q *Recv) Reset() {
	q.posted.Store(0)
	q.freed.Store(0)
	q.record[recordRecv] = 0
}

// Post is driver.QP.PostRecv.
func (q *Recv) Post(wrs []driver.RecvWR) (n int, err error) {
	serial := q.posted.Load()
	if room := len(q.ids) - int(serial-q.freed.Load()); len(wrs) > room {
		wrs, err = wrs[:room], driver.ErrQueueFull
	}
	if len(wrs) == 0 {
		return 0, err
	}
	for i := range wrs {
		index := int(serial) & (len(q.ids) - 1)
		scatter(q.ring[index*q.sges:][:q.sges], wrs[i].SGL)
		q.ids[index] = wrs[i].ID
		serial++
	}
	q.posted.Store(serial)
	q.record.publish(recordRecv, serial&0xffff)
	return len(wrs), err
}

// complete frees the oldest request, and reports whether there was one.
// Receives complete in order.
func (q *Recv) complete() (id uint64, ok bool) {
	freed := q.freed.Load()
	if freed == q.posted.Load() {
		return 0, false
	}
	id = q.ids[int(freed)&(len(q.ids)-1)]
	q.freed.Store(freed + 1)
	return id, true
}
