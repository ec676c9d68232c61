//go:build amd64 || arm64

package queue

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/verbena/verbena/drivers/uverbs/mmio"
	"github.com/verbena/verbena/verbs/driver"
)

// ErrCorrupt means that a CQ holds what the device cannot have meant.
var ErrCorrupt = errors.New("the mlx5 completion queue is corrupt")

// counterMask is what the device sees of a CQ's counter.
const counterMask = 1<<24 - 1

// Completion is a completion queue. One goroutine at a time uses it.
type Completion struct {
	ring     Entries
	consumed uint32
	record   *Record
	owners   *Owners
	// The owner of the last entry, if it has not been purged since.
	last      *Owner
	lastIndex uint32

	notifications atomic.Uint32
}

// Entries is the ring of a CQ.
type Entries []entry

// NewEntries prepares memory, whose size is from [CompletionBytes], for the device.
func NewEntries(mem []byte) Entries {
	ring := view[entry](mem)
	for i := range ring {
		ring[i][63] = kindUnwritten << 4
	}
	return ring
}

// Depth returns how many completions the ring holds.
func (r Entries) Depth() int { return len(r) - 1 }

func (r Entries) at(position uint32) *entry { return &r[int(position)&(len(r)-1)] }

// pass returns the owner bit that the entry at a position is written with.
func (r Entries) pass(position uint32) uint8 {
	if int(position)&len(r) != 0 {
		return ownerBit
	}
	return 0
}

// NewCompletion returns an empty CQ.
func NewCompletion(ring Entries, record *Record, owners *Owners) *Completion {
	return &Completion{ring: ring, record: record, owners: owners}
}

// ready counts the entries that are waiting, up to most, and makes them safe to
// read. One barrier serves them all.
func (c *Completion) ready(most int) (n int) {
	for ring, at := c.ring, c.consumed; n < most && ring.at(at).writtenIn(ring.pass(at)); at++ {
		n++
	}
	if n > 0 {
		mmio.FromDevice()
	}
	return n
}

// Len returns the number of entries that are waiting.
func (c *Completion) Len() int { return c.ready(len(c.ring)) }

// publish hands the entries that were consumed back to the device.
func (c *Completion) publish() {
	c.record.publish(recordConsumed, c.consumed&counterMask)
}

// Poll is driver.CQ.Poll. It stops at an entry that answers no request, and
// returns [ErrCorrupt] from then on.
func (c *Completion) Poll(wcs []driver.WC) (n int, err error) {
	for again := true; again; {
		ready := c.ready(len(wcs) - n)
		if ready == 0 {
			break
		}
		again = false
		for range ready {
			e := c.ring.at(c.consumed)
			outcome := c.decode(e, &wcs[n])
			if outcome == corrupt {
				c.publish()
				return n, fmt.Errorf("%w: entry %d answers no request: %x", ErrCorrupt, c.consumed, *e)
			}
			c.consumed++
			if outcome == hidden {
				again = true
			} else {
				n++
			}
		}
		c.publish()
	}
	return n, nil
}

type outcome uint8

const (
	completed outcome = iota
	hidden            // dealt with, and nothing to the application
	corrupt
)

func (c *Completion) decode(e *entry, wc *driver.WC) outcome {
	owner := c.last
	if index := e.userIndex(); owner == nil || index != c.lastIndex {
		owner = c.owners.find(index)
		c.last, c.lastIndex = owner, index
	}
	if owner == nil || e[63]&formatBits != 0 {
		return corrupt
	}
	*wc = driver.WC{QPN: e.qpn()}
	var (
		op driver.Opcode
		ok bool
	)
	kind := e.kind()
	switch {
	case kind == kindSent || kind == kindSendError:
		if owner.Send != nil {
			wc.ID, op, ok = owner.Send.complete(e.counter())
		}
	case !e.ofReceive():
	case owner.Recv != nil:
		wc.ID, ok = owner.Recv.complete()
	case owner.Shared == nil:
	case !e.pageFault():
		wc.ID, ok = owner.Shared.complete(e.counter())
	case owner.Shared.repost(e.counter()):
		return hidden
	}
	switch {
	case !ok:
		return corrupt
	case kind == kindSent:
		e.readSent(wc, op)
	case kind == kindSendError || kind == kindRecvError:
		e.readFailure(wc)
	default:
		e.readReceived(wc)
	}
	return completed
}

// Purge takes out the entries of an owner whose queues the device has let go
// of, and gives their WQEs back to its SRQ. The others close up towards the
// newest, because the device may be writing beyond it.
func (c *Completion) Purge(index uint32) {
	shared, gap := c.owners.find(index).Shared, uint32(0)
	for n := uint32(c.Len()); n > 0; n-- {
		at := c.consumed + n - 1
		switch e := c.ring.at(at); {
		case e.userIndex() == index:
			if shared != nil && e.ofReceive() {
				shared.complete(e.counter())
			}
			gap++
		case gap > 0:
			c.ring.put(at+gap, e)
		}
	}
	c.consumed, c.last = c.consumed+gap, nil
	c.publish()
}

// put copies an entry to a position that is the driver's.
func (r Entries) put(position uint32, e *entry) {
	to := r.at(position)
	*to = *e
	to.setPass(r.pass(position))
}

// Move goes over to the ring that the device has been told to use. The device
// has ended the old one with a mark and counts on from there, so the entries
// before the mark move up by one to meet those that follow.
func (c *Completion) Move(ring Entries) error {
	old, waiting := c.ring, uint32(c.Len())
	c.ring = ring
	for n := range min(waiting, uint32(len(ring))+1) {
		if old.at(c.consumed+n).kind() != kindResized {
			continue
		}
		for i := range n {
			ring.put(c.consumed+i+1, old.at(c.consumed+i))
		}
		c.consumed++
		c.publish()
		return nil
	}
	return fmt.Errorf("%w: the device resized it, but left no mark among the %d entries", ErrCorrupt, waiting)
}
