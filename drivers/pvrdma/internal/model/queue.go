//go:build linux && (amd64 || arm64)

package model

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/pvrdma/internal/device"
	"github.com/verbena/verbena/internal/rig/fakekernel"
)

// directory lists the addresses of the pages that the device was given.
type directory []uint64

func pin(memory *fakekernel.Memory, addr uint64, size uint32) (directory, error) {
	if err := memory.Check(addr, uint64(size), true); err != nil {
		return nil, err
	}
	first, _ := device.Locate(addr)
	pages := make(directory, device.Pages(addr, uint64(size)))
	for i := range pages {
		pages[i] = device.Offset(first+uint64(i), 0)
	}
	return pages, nil
}

func (d directory) address(offset uint64) uint64 {
	page, within := device.Locate(offset)
	return d[page] + within
}

// queue is the device's side of a ring. An access fails only if the program has died.
type queue struct {
	memory     *fakekernel.Memory
	pages      directory
	tail, head uint64 // the addresses of the indexes
	first      uint64 // the offset of slot 0
	depth      device.Depth
	size       int

	next    uint32    // the index of the next WQE to fetch, or CQE to write
	pending []request // fetched, and not yet complete
}

// request is a WQE that the backend has, under a token.
type request struct{ token, id uint64 }

// newQueue returns a ring whose slots lie in the pages from first to before end.
func newQueue(memory *fakekernel.Memory, pages directory, which, first, end int, depth uint32, size int) (*queue, error) {
	if int(depth) != device.RoundUp(int(depth)) || depth > maxDepth || int(depth)*size > (end-first)*device.PageSize {
		return nil, unix.EINVAL
	}
	indexes := pages.address(uint64(which) * uint64(unsafe.Sizeof(device.Indexes{})))
	return &queue{
		memory: memory, pages: pages, tail: indexes, head: indexes + uint64(unsafe.Offsetof(device.Indexes{}.ConsHead)),
		first: device.Offset(uint64(first), 0), depth: device.Depth(depth), size: size,
	}, nil
}

func (q *queue) slot(index uint32) uint64 {
	return q.pages.address(q.first + uint64(q.depth.Slot(index)*q.size))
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
	added, ok := q.depth.Used(q.next, tail)
	if !ok || added == 0 || int(added)+len(q.pending) > int(q.depth) {
		return nil, fmt.Errorf("the tail moved from %d to %d, with %d of %d slots taken", q.next, tail, len(q.pending), q.depth)
	}
	for ; q.next != tail; q.next = q.depth.Add(q.next, 1) {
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
func (q *queue) free() { _ = q.memory.SetUint32(q.head, q.depth.Add(q.next, -uint32(len(q.pending)))) }

var errFull = errors.New("the ring is full")

// produce adds an entry.
func (q *queue) produce(entry []byte) error {
	head, err := q.memory.Uint32(q.head)
	if err != nil {
		return err
	}
	switch used, ok := q.depth.Used(head, q.next); {
	case !ok:
		return fmt.Errorf("the head is %d and the tail %d, in a ring of %d", head, q.next, q.depth)
	case used == uint32(q.depth):
		return errFull
	}
	slot := q.slot(q.next)
	q.next = q.depth.Add(q.next, 1)
	return errors.Join(q.memory.Write(slot, entry), q.memory.SetUint32(q.tail, q.next))
}
