//go:build amd64 || arm64

package queue

import (
	"encoding/binary"
	"math/bits"
	"sync"

	"github.com/verbena/verbena/verbs/driver"
)

// Shared is a shared receive queue. Its requests complete in any order, so its
// WQEs form a list, which the device follows. The device fetches neighbours in
// one read, so a WQE that comes free does not join the list at once. It waits
// until the list runs out, and then joins with its free neighbours, in the order
// of memory.
//
// It is safe for concurrent use, since the pollers of many CQs free its WQEs.
type Shared struct {
	ring   []segment
	stride int // segments in a WQE
	record *Record

	mu         sync.Mutex
	links      []link
	head, tail int    // the first and the last WQE of the list that is not posted
	free       bitset // the WQEs that are in no list
	posted     uint32
}

type link struct {
	id     uint64
	next   uint16
	posted bool
}

// NewShared returns an empty SRQ. The ring must be zeroed.
func NewShared(shape RecvShape, ring []byte, record *Record) *Shared {
	q := &Shared{
		ring: view[segment](ring), stride: shape.SGE + 1, record: record,
		links: make([]link, shape.WQEs), free: make(bitset, (shape.WQEs+63)/64),
	}
	for i := 1; i < shape.WQEs; i++ {
		q.append(i)
	}
	return q
}

func (q *Shared) wqe(index int) []segment { return q.ring[index*q.stride:][:q.stride] }

// append puts a WQE at the end of the list.
func (q *Shared) append(index int) {
	binary.BigEndian.PutUint16(q.wqe(q.tail)[0][2:], uint16(index))
	q.links[q.tail].next = uint16(index)
	q.free.remove(index)
	q.tail = index
}

// extend lengthens a list that has run out, and reports whether any WQE was free.
// It takes the next WQE in memory, or else the whole of the next run of free ones.
func (q *Shared) extend() bool {
	next := (q.tail + 1) & (len(q.links) - 1)
	if q.free.has(next) {
		q.append(next)
		return true
	}
	first := q.free.next(next)
	if first < 0 {
		first = q.free.next(0)
	}
	if first < 0 {
		return false
	}
	for i := first; i < len(q.links) && q.free.has(i); i++ {
		q.append(i)
	}
	return true
}

// take posts the first WQE of the list, and returns its scatter list to fill in.
func (q *Shared) take(id uint64) []segment {
	index := q.head
	l := &q.links[index]
	l.id, l.posted = id, true
	q.head = int(l.next)
	q.posted++
	return q.wqe(index)[1:]
}

// Post is driver.SRQ.PostRecv.
func (q *Shared) Post(wrs []driver.RecvWR) (n int, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ; n < len(wrs); n++ {
		// The last WQE is never posted, because its link is yet to be written.
		if q.head == q.tail && !q.extend() {
			err = driver.ErrQueueFull
			break
		}
		scatter(q.take(wrs[n].ID), wrs[n].SGL)
	}
	q.record.publish(recordRecv, q.posted)
	return n, err
}

func (q *Shared) outstanding(index int) bool { return index < len(q.links) && q.links[index].posted }

// complete frees a WQE, and reports whether it was outstanding.
func (q *Shared) complete(counter uint16) (id uint64, ok bool) {
	index := int(counter)
	q.mu.Lock()
	ok = q.outstanding(index)
	if ok {
		id = q.links[index].id
		q.links[index].posted = false
		q.free.add(index)
	}
	q.mu.Unlock()
	return id, ok
}

// repost moves an outstanding request that the device has given up to a new WQE.
// The kernel is yet to read the old one, to learn which pages to bring in, so
// that goes behind all that are free.
func (q *Shared) repost(counter uint16) (ok bool) {
	index := int(counter)
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.outstanding(index) {
		return false
	}
	for i := q.free.next(0); i >= 0; i = q.free.next(i) {
		q.append(i)
	}
	q.links[index].posted = false
	q.append(index)
	copy(q.take(q.links[index].id), q.wqe(index)[1:])
	q.record.publish(recordRecv, q.posted)
	return true
}

// bitset is a set of small numbers.
type bitset []uint64

func (s bitset) add(i int)      { s[i>>6] |= 1 << (i & 63) }
func (s bitset) remove(i int)   { s[i>>6] &^= 1 << (i & 63) }
func (s bitset) has(i int) bool { return s[i>>6]>>(i&63)&1 != 0 }

// next returns the least member that is not below from, or -1.
func (s bitset) next(from int) int {
	for i := from; i>>6 < len(s); i = i&^63 + 64 {
		if rest := s[i>>6] >> (i & 63); rest != 0 {
			return i + bits.TrailingZeros64(rest)
		}
	}
	return -1
}
