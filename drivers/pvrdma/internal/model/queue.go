//go:build linux && (amd64 || arm64)

package model

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/rig/fakekernel"
)

var pageSize = uint64(os.Getpagesize())

// maxPages is PVRDMA_PAGE_DIR_MAX_PAGES.
const maxPages = 1 << 18

// directory lists the addresses of the pages that the device was given.
type directory []uint64

func pagesOf(addr, size uint64) uint64 { return (addr%pageSize + size + pageSize - 1) / pageSize }

func pin(memory *fakekernel.Memory, addr uint64, size uint32) (directory, error) {
	count := pagesOf(addr, uint64(size))
	if size == 0 || count > maxPages {
		return nil, unix.EINVAL
	}
	if err := memory.Check(addr, uint64(size), true); err != nil {
		return nil, err
	}
	pages := make(directory, count)
	for i := range pages {
		pages[i] = (addr/pageSize + uint64(i)) * pageSize
	}
	return pages, nil
}

// The first page of a buffer starts with two pairs of a tail and a head: that of
// a send queue, and that of a receive queue, an SRQ or a CQ.
const sendIndexes, recvIndexes = 0, 8

// queue is the device's side of a ring. An access fails only if the program has died.
type queue struct {
	memory      *fakekernel.Memory
	pages       directory // of the slots
	tail, head  uint64    // the addresses of the indexes
	depth, size uint32    // the number of slots, and the bytes in one

	next    uint32    // the index of the next WQE to fetch, or CQE to write
	pending []request // fetched, and not yet complete
}

// request is a WQE that the backend has, under a token.
type request struct{ token, id uint64 }

// newQueue returns a ring that has its indexes at an address, and its slots in pages.
func newQueue(memory *fakekernel.Memory, indexes uint64, pages directory, depth, size uint32) (*queue, error) {
	if depth != powerOfTwo(depth) || depth > maxDepth || uint64(depth)*uint64(size) > uint64(len(pages))*pageSize {
		return nil, errDeviceRefuses
	}
	return &queue{memory: memory, pages: pages, tail: indexes, head: indexes + 4, depth: depth, size: size}, nil
}

// wrap brings an index into its range. That is twice the depth, so that a full
// ring differs from an empty one.
func (q *queue) wrap(index uint32) uint32 { return index % (2 * q.depth) }

// used returns the number of entries from head to tail, if the ring can have those.
func (q *queue) used(head, tail uint32) (n uint32, ok bool) {
	n = q.wrap(tail - head)
	return n, head == q.wrap(head) && tail == q.wrap(tail) && n <= q.depth
}

func (q *queue) slot(index uint32) uint64 {
	offset := uint64(index%q.depth) * uint64(q.size)
	return q.pages[offset/pageSize] + offset%pageSize
}

func (q *queue) reset() {
	if q != nil {
		q.next, q.pending = 0, nil
	}
}

// fetch returns the WQEs that the program has added.
func (q *queue) fetch() (wqes [][]byte, err error) {
	tail, err := q.memory.Uint32(q.tail)
	if err != nil {
		return nil, err
	}
	added, ok := q.used(q.next, tail)
	if !ok || added == 0 || int(added)+len(q.pending) > int(q.depth) {
		return nil, fmt.Errorf("the tail moved from %d to %d, with %d of %d slots taken", q.next, tail, len(q.pending), q.depth)
	}
	for ; q.next != tail; q.next = q.wrap(q.next + 1) {
		wqe := make([]byte, q.size)
		if err := q.memory.Read(q.slot(q.next), wqe); err != nil {
			return nil, err
		}
		wqes = append(wqes, wqe)
	}
	return wqes, nil
}

// retire frees the slot of a request, with earlier ones too or alone, and returns its ID.
func (q *queue) retire(token uint64, earlier bool) (id uint64, ok bool) {
	i := slices.IndexFunc(q.pending, func(r request) bool { return r.token == token })
	if i < 0 {
		return 0, false
	}
	id = q.pending[i].id
	if earlier {
		q.pending = q.pending[i+1:]
	} else {
		q.pending = slices.Delete(q.pending, i, i+1)
	}
	q.free()
	return id, true
}

// free tells the program that only the pending requests take up slots.
func (q *queue) free() { _ = q.memory.SetUint32(q.head, q.wrap(q.next-uint32(len(q.pending)))) }

var errFull = errors.New("the ring is full")

// produce adds an entry.
func (q *queue) produce(entry []byte) error {
	head, err := q.memory.Uint32(q.head)
	if err != nil {
		return err
	}
	switch used, ok := q.used(head, q.next); {
	case !ok:
		return fmt.Errorf("the head is %d and the tail %d, in a ring of %d", head, q.next, q.depth)
	case used == q.depth:
		return errFull
	}
	slot := q.slot(q.next)
	q.next = q.wrap(q.next + 1)
	return errors.Join(q.memory.Write(slot, entry), q.memory.SetUint32(q.tail, q.next))
}
