//go:build linux && ibverbs

package main

// #include "verbs.h"
import "C"

import (
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/verbena/verbena/verbs"
)

// sendQueue is the posting end of a send queue.
type sendQueue struct {
	qp        *verbs.QP
	cq        *cq
	cap       verbs.QPCap
	signalAll bool

	// mu guards the rest, which is scratch space.
	mu        sync.Mutex
	wrs       []verbs.SendWR
	inline    []byte
	binds     []*pendingBind
	usedBinds int
	// rest is the end of a batch that the device had no room for. While there is
	// one, the queue is full and the scratch space stays as it is.
	rest []verbs.SendWR
}

//export verbena_post_send
func verbena_post_send(c *C.struct_ibv_qp, wr *C.struct_ibv_send_wr, bad **C.struct_ibv_send_wr) C.long {
	q, err := find[qp](c)
	if err == nil {
		wr, err = q.send.postList(wr)
	}
	return refuse(bad, wr, err)
}

// postList returns the first request that was not posted, with the reason.
func (q *sendQueue) postList(wr *C.struct_ibv_send_wr) (*C.struct_ibv_send_wr, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.rest != nil {
		return wr, verbs.ErrQueueFull
	}
	for wr != nil {
		invalid := q.translateList(wr, maxChain)
		posted, err := q.qp.PostSend(q.wrs...)
		q.showKeys(posted)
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

// translateList fills wrs, up to the first bad request.
func (q *sendQueue) translateList(wr *C.struct_ibv_send_wr, most int) error {
	q.wrs = q.wrs[:0]
	q.inline = q.inline[:0]
	q.usedBinds = 0
	for i := 0; wr != nil && i < most; i++ {
		q.wrs = append(q.wrs, verbs.SendWR{})
		if err := q.translate(&q.wrs[i], wr); err != nil {
			q.wrs = q.wrs[:i]
			return err
		}
		wr = wr.next
	}
	return nil
}

func (q *sendQueue) postOne(wr verbs.SendWR) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.rest != nil {
		return verbs.ErrQueueFull
	}
	_, err := q.qp.PostSend(wr)
	return err
}

//export verbena_post_batch
func verbena_post_batch(c *C.struct_ibv_qp, wr *C.struct_ibv_send_wr) C.long {
	q, err := find[qp](c)
	if err != nil {
		return status(err)
	}
	return status(q.send.postBatch(wr))
}

// postBatch is ibv_wr_complete, which posts all requests or none. A device takes them
// one by one. So where it has room only for some, the rest wait here for a poll.
func (q *sendQueue) postBatch(wr *C.struct_ibv_send_wr) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.rest != nil {
		return verbs.ErrQueueFull
	}
	if err := q.translateList(wr, math.MaxInt); err != nil {
		return err
	}
	posted, err := q.qp.PostSend(q.wrs...)
	if posted == 0 || !errors.Is(err, verbs.ErrQueueFull) {
		q.showKeys(posted)
		return err
	}
	q.showKeys(len(q.wrs))
	q.rest = q.wrs[posted:]
	for i := range q.rest {
		// C gathers its next batch in the same place.
		q.rest[i].SGL = slices.Clone(q.rest[i].SGL)
		q.rest[i].Inline = slices.Clone(q.rest[i].Inline)
	}
	q.cq.waiting.add(q)
	q.postRest() // another thread may have polled meanwhile
	return nil
}

// postRest is called with mu held.
func (q *sendQueue) postRest() {
	posted, err := q.qp.PostSend(q.rest...)
	if errors.Is(err, verbs.ErrQueueFull) {
		q.rest = q.rest[posted:]
		return
	}
	if err != nil {
		// The program was told that the request is posted, so it learns as from a device.
		_ = q.qp.Modify(verbs.QPAttr{State: verbs.StateError}, verbs.AttrState)
	}
	q.rest = nil
	q.cq.waiting.remove(q)
}

// discard is for a QP that was reset or destroyed.
func (q *sendQueue) discard() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.rest != nil {
		q.rest = nil
		q.cq.waiting.remove(q)
	}
}

// waitingQueues are the send queues of a CQ that have the rest of a batch to post.
type waitingQueues struct {
	mu     sync.Mutex // serialises changes
	queues atomic.Pointer[[]*sendQueue]
}

func (w *waitingQueues) list() []*sendQueue {
	if queues := w.queues.Load(); queues != nil {
		return *queues
	}
	return nil
}

func (w *waitingQueues) add(q *sendQueue) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queues.Store(new(append(slices.Clone(w.list()), q)))
}

func (w *waitingQueues) remove(q *sendQueue) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queues.Store(new(slices.DeleteFunc(slices.Clone(w.list()), func(other *sendQueue) bool { return other == q })))
}

// resume is called after a poll, which may have freed slots.
func (w *waitingQueues) resume() {
	for _, q := range w.list() {
		q.mu.Lock()
		if q.rest != nil {
			q.postRest()
		}
		q.mu.Unlock()
	}
}
