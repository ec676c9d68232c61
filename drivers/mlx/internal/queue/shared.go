//go:build amd64 || arm64

package queue

import (
	"encoding/binary"
	"sync"

	"github.com/verbena/verbena/verbs/driver"
)

// Shared is a shared receive queue. Its requests complete in any order, so its
// WQEs form a list: the device follows the links through the posted ones, and
// the free ones come behind. It is safe for concurrent use, since the pollers of
// many CQs free its WQEs.
type Shared struct {
	ring   []segment
	stride int // segments in a WQE
	record *Record

	mu         sync.Mutex
	links      []link
	head, tail uint16 // the first and the last free WQE
	posted     uint32
}

type link struct {
	id     uint64
	next   uint16
	posted bool
}

// NewShared returns an empty SRQ. The ring must be zeroed.
func NewShared(shape RecvShape, ring []byte, record *Record) *Shared {
	q := &Shared{ring: view[segment](ring), stride: shape.SGE + 1, record: record, links: make([]link, shape.WQEs)}
	for i := 1; i < shape.WQEs; i++ {
		q.append(uint16(i))
	}
	return q
}

func (q *Shared) wqe(index uint16) []segment { return q.ring[int(index)*q.stride:][:q.stride] }

// append puts a WQE at the end of the list.
func (q *Shared) append(index uint16) {
	binary.BigEndian.PutUint16(q.wqe(q.tail)[0][2:], index)
	q.links[q.tail].next, q.links[index].posted, q.tail = index, false, index
}

// take posts the first free WQE, and returns its scatter list to fill in.
func (q *Shared) take(id uint64) []segment {
	index := q.head
	l := &q.links[index]
	l.id, l.posted, q.head = id, true, l.next
	q.posted++
	return q.wqe(index)[1:]
}

// Post is driver.SRQ.PostRecv.
func (q *Shared) Post(wrs []driver.RecvWR) (n int, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ; n < len(wrs); n++ {
		// The last WQE is never posted, because its link is yet to be written.
		if q.head == q.tail {
			err = driver.ErrQueueFull
			break
		}
		scatter(q.take(wrs[n].ID), wrs[n].SGL)
	}
	q.record.publish(recordRecv, q.posted)
	return n, err
}

func (q *Shared) outstanding(index uint16) bool {
	return int(index) < len(q.links) && q.links[index].posted
}

// complete frees a WQE, and reports whether it was outstanding.
func (q *Shared) complete(index uint16) (id uint64, ok bool) {
	q.mu.Lock()
	if ok = q.outstanding(index); ok {
		id = q.links[index].id
		q.append(index)
	}
	q.mu.Unlock()
	return id, ok
}

// repost moves an outstanding request that the device has given up to a new WQE.
func (q *Shared) repost(index uint16) (ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.outstanding(index) {
		return false
	}
	q.append(index)
	copy(q.take(q.links[index].id), q.wqe(index)[1:])
	q.record.publish(recordRecv, q.posted)
	return true
}
