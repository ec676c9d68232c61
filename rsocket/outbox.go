package rsocket

import (
	"errors"

	"github.com/verbena/verbena/verbs"
)

// outbox is the send buffer: a ring that holds data until its request completes.
// It grows to the size of the peer's receive buffer, and shrinks when it is idle.
type outbox struct {
	memory *memory
	ring   span
	head   int // where the ring is free
	held   int // how much of it is not

	// old is the ring before the last growth, until its oldHeld bytes complete.
	old     span
	oldHeld int
	// refused is set once there was no room to grow, until the ring is next idle.
	refused bool
}

func (out *outbox) full() bool { return out.held == out.ring.length }

// put copies as much of p as fits in one piece into a ring that is not full.
func (out *outbox) put(p []byte) verbs.SGE {
	end := min(out.ring.length, out.head+out.ring.length-out.held)
	n := copy(out.ring.bytes()[out.head:end], p)
	sge := out.ring.mr.Slice(out.ring.offset+out.head, n)
	out.head = (out.head + n) % out.ring.length
	out.held += n
	return sge
}

// release frees the oldest n bytes.
func (out *outbox) release(n int) (err error) {
	if out.oldHeld > 0 {
		fromOld := min(n, out.oldHeld)
		out.oldHeld -= fromOld
		n -= fromOld
		if out.oldHeld == 0 {
			err = out.memory.free(out.old)
			out.old = span{}
		}
	}
	out.held -= n
	if out.held == 0 {
		out.head = 0 // so that small writes stay on the first pages
	}
	return err
}

// growToward doubles a full ring, if the peer's receive buffer is larger.
func (out *outbox) growToward(peerSize uint64) {
	length := out.ring.length
	if out.memory.fixed || out.refused || out.oldHeld > 0 || uint64(length) >= min(peerSize, maxGrownSize) {
		return
	}
	ring, ok := out.memory.grow(2*length, 0)
	if !ok {
		out.refused = true
		return
	}
	*out = outbox{memory: out.memory, ring: ring, old: out.ring, oldHeld: out.held}
}

// shrink goes back to the first ring, if nothing is in flight.
func (out *outbox) shrink() error {
	if out.held+out.oldHeld > 0 {
		return nil
	}
	m := out.memory
	err := m.free(out.ring)
	*out = newOutbox(m)
	return err
}

func newOutbox(m *memory) outbox {
	return outbox{memory: m, ring: span{mr: m.out, offset: headerLen, length: m.size}}
}

func (out *outbox) close() error {
	return errors.Join(out.memory.free(out.ring), out.memory.free(out.old))
}
