package queue

import "github.com/verbena/verbena/verbs/driver"

// recvWQE is a receive request.
type recvWQE struct {
	id     uint64
	length uint32
	sges   uint32
}

// recvQueue is a ring of receive requests, shared or not.
type recvQueue struct {
	wqes          []recvWQE // its length is a power of two
	sges          []driver.SGE
	head, tail    uint32
	depth, maxSGE int
}

func newRecvQueue(depth, maxSGE int) recvQueue {
	slots := ceilPow2(depth)
	return recvQueue{wqes: make([]recvWQE, slots), sges: make([]driver.SGE, slots*maxSGE), depth: depth, maxSGE: maxSGE}
}

func (r *recvQueue) len() int { return int(r.tail - r.head) }

func (r *recvQueue) post(wrs []driver.RecvWR) (int, error) {
	for i := range wrs {
		if r.len() >= r.depth {
			return i, driver.ErrQueueFull
		}
		wr, slot := &wrs[i], int(r.tail)&(len(r.wqes)-1)
		if len(wr.SGL) > r.maxSGE {
			return i, driver.ErrInvalid
		}
		r.wqes[slot] = recvWQE{wr.ID, copySGL(r.sges[slot*r.maxSGE:], wr.SGL), uint32(len(wr.SGL))}
		r.tail++
	}
	return len(wrs), nil
}

// pop removes the oldest request. Its list is valid until the next post.
func (r *recvQueue) pop() (recvWQE, []driver.SGE) {
	slot := int(r.head) & (len(r.wqes) - 1)
	r.head++
	return r.wqes[slot], r.sges[slot*r.maxSGE:][:r.wqes[slot].sges]
}

// copySGL returns the length of the list, or MaxMessage+1 if that is less.
func copySGL(dst, sgl []driver.SGE) uint32 {
	var total uint64
	for i := range sgl {
		dst[i] = sgl[i]
		total += uint64(sgl[i].Length)
	}
	return uint32(min(total, MaxMessage+1))
}
