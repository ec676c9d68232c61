//go:build amd64 || arm64

package mlx

import (
	"fmt"

	"github.com/verbena/verbena/drivers/mlx/internal/command"
	"github.com/verbena/verbena/drivers/mlx/internal/queue"
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

func (c *context) createCQ(cq *uverbs.CQ) error {
	mem, err := c.allocMemory(&cq.Object, queue.CompletionBytes(cq.Config.Depth))
	if err != nil {
		return err
	}
	entries, uar := queue.NewEntries(mem.ring), c.registers.uncached
	request := command.CQ{CQESize: queue.EntrySize, Flags: command.CQFlagUARPageIndex, UARPageIndex: uint16(uar.number)}
	if uint32(request.UARPageIndex) != uar.number {
		return fmt.Errorf("%w: UAR %d has a number too large for a CQ", driver.ErrLimit, uar.number)
	}
	request.BufAddr, request.DBAddr = mem.addresses()
	var resp command.CQResp
	cq.Config.Depth = entries.Depth()
	if err := cq.Create(uverbs.UData{In: uverbs.Bytes(&request), Out: uverbs.Bytes(&resp), Pinned: len(mem.ring)}); err != nil {
		return err
	}

	q, device := queue.NewCompletion(entries, mem.record, &c.owners), c.Context
	cq.Private, cq.Depth, cq.Notified = q, entries.Depth(), q.Notified
	cq.Poll = func(wcs []driver.WC) (int, error) {
		if device.Gone() {
			return 0, iface.ErrRemoved
		}
		return q.Poll(wcs)
	}
	cq.Arm = func(solicitedOnly bool) error {
		if device.Gone() {
			return iface.ErrRemoved
		}
		q.Arm(uar.mem, resp.CQN, solicitedOnly)
		return nil
	}
	cq.Resize = func(depth int) error { return c.resizeCQ(cq, mem, depth) }
	return nil
}

func completions(cq *uverbs.CQ) *queue.Completion { return cq.Private.(*queue.Completion) }

func (c *context) resizeCQ(cq *uverbs.CQ, mem *memory, depth int) error {
	q, size := completions(cq), queue.CompletionBytes(depth)
	switch waiting := q.Len(); {
	case c.Gone():
		return iface.ErrRemoved
	case waiting > depth:
		return fmt.Errorf("%w: the depth is %d, and the CQ holds %d completions", driver.ErrInvalid, depth, waiting)
	case size == len(mem.ring):
		return nil // the kernel would succeed, and go on with the old ring
	}
	ring, err := c.Alloc(size)
	if err != nil {
		return err
	}
	defer func() { c.Unmap(ring) }() // whichever the device is not using
	entries := queue.NewEntries(ring)
	request := command.ResizeCQ{BufAddr: uverbs.Addr(ring), CQESize: queue.EntrySize}
	if err := cq.ResizeTo(entries.Depth(), uverbs.UData{In: uverbs.Bytes(&request), Pinned: size}); err != nil {
		return err
	}
	mem.ring, ring, cq.Depth = ring, mem.ring, entries.Depth()
	return q.Move(entries)
}

// addOwner returns the user index of an object's queues. When the object ends,
// its entries leave the CQs, which may be nil, before the index is used again.
func (c *context) addOwner(object *uverbs.Object, owner *queue.Owner, cqs ...*uverbs.CQ) (uint32, error) {
	index, err := c.owners.Add(owner)
	if err != nil {
		return 0, err
	}
	onRelease(object, func() {
		// If the kernel made no object, there are no entries, and the CQs may be being polled.
		if object.Private != nil {
			purge(index, cqs...)
		}
		c.owners.Remove(index)
	})
	return index, nil
}

func purge(index uint32, cqs ...*uverbs.CQ) {
	for i, cq := range cqs {
		if cq != nil && (i == 0 || cq != cqs[0]) {
			completions(cq).Purge(index)
		}
	}
}
