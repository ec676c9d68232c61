//go:build linux && ibverbs

package main

// #include "verbs.h"
import "C"

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/verbena/verbena/verbs"
)

// recvQueue is the posting end of a receive queue, shared or not.
type recvQueue struct {
	post func(...verbs.RecvWR) (int, error)

	mu  sync.Mutex
	wrs []verbs.RecvWR
}

// A verbs.SGE has the layout of an ibv_sge, so a program's list needs no copy.
var _ [unsafe.Sizeof(verbs.SGE{})]byte = [C.sizeof_struct_ibv_sge]byte{}

// sgesOf takes the address of sg_list, since that field may be uninitialised if count is 0.
func sgesOf(list **C.struct_ibv_sge, count C.int) ([]verbs.SGE, error) {
	switch {
	case count == 0:
		return nil, nil
	case count < 0 || *list == nil:
		return nil, fmt.Errorf("%w: num_sge is %d, and sg_list %p", verbs.ErrInvalid, count, *list)
	}
	return unsafe.Slice(union[verbs.SGE](*list), count), nil
}

// maxChain is how many requests of a program's list are posted at once. A list may be a
// circle, and then ends where the queue is full.
const maxChain = 1024

// postList returns the first request that was not posted, with the reason.
func (q *recvQueue) postList(wr *C.struct_ibv_recv_wr) (*C.struct_ibv_recv_wr, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for wr != nil {
		invalid := q.translate(wr)
		posted, err := q.post(q.wrs...)
		for range posted {
			wr = wr.next
		}
		if err != nil {
			return wr, err
		}
		if invalid != nil {
			return wr, invalid
		}
	}
	return nil, nil
}

// translate fills wrs, up to the first bad request.
func (q *recvQueue) translate(wr *C.struct_ibv_recv_wr) error {
	q.wrs = q.wrs[:0]
	for ; wr != nil && len(q.wrs) < maxChain; wr = wr.next {
		sges, err := sgesOf(&wr.sg_list, wr.num_sge)
		if err != nil {
			return err
		}
		q.wrs = append(q.wrs, verbs.RecvWR{ID: uint64(wr.wr_id), SGL: sges})
	}
	return nil
}

// refuse tells the program which request a post has failed at.
func refuse[WR any](bad **WR, wr *WR, err error) C.long {
	if err != nil {
		*bad = wr
	}
	return status(err)
}

//export verbena_post_recv
func verbena_post_recv(c *C.struct_ibv_qp, wr *C.struct_ibv_recv_wr, bad **C.struct_ibv_recv_wr) C.long {
	q, err := find[qp](c)
	if err == nil {
		wr, err = q.recv.postList(wr)
	}
	return refuse(bad, wr, err)
}

//export verbena_post_srq_recv
func verbena_post_srq_recv(c *C.struct_ibv_srq, wr *C.struct_ibv_recv_wr, bad **C.struct_ibv_recv_wr) C.long {
	s, err := find[srq](c)
	if err == nil {
		wr, err = s.recv.postList(wr)
	}
	return refuse(bad, wr, err)
}
