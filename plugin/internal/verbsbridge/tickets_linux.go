package verbsbridge

import (
	"math/bits"
	"sync"

	"github.com/verbena/verbena/verbs/driver"
)

// ledger is the host's record of the requests in one queue. A ticket is the
// ledger's number and, in its low half, a position in the ledger.
//
// A request keeps its slot until its completion has been polled, which is as long
// as any driver may keep it. So a request that finds room here finds it there.
type ledger struct {
	mu          sync.Mutex
	number      uint32 // 0 once it is closed
	depth, room int
	slots       []slot
	// Sends are in order, since a completion frees the unsignaled ones before it:
	// those from head to tail are outstanding, and those before seen have ended.
	ordered          bool
	head, seen, tail uint32
	// The receives of an SRQ complete in any order.
	free []uint32
}

type slot struct {
	id       uint64
	length   uint32
	pending  bool
	signaled bool
}

func newLedger(depth int, ordered bool) *ledger {
	l := &ledger{ordered: ordered}
	l.resize(depth)
	return l
}

// resize changes the depth, and keeps the outstanding receives.
func (l *ledger) resize(depth int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.room += depth - l.depth
	if l.depth = depth; l.ordered {
		l.slots = make([]slot, 1<<bits.Len(uint(max(depth, 1)-1)))
		return
	}
	if old := len(l.slots); depth > old {
		l.slots = append(make([]slot, 0, depth), l.slots...)[:depth]
		l.free = append(make([]uint32, 0, depth), l.free...)
		for i := depth - 1; i >= old; i-- {
			l.free = append(l.free, uint32(i))
		}
	}
}

// restart forgets all requests, whose tickets are void under the new number.
func (l *ledger) restart(number uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.number, l.head, l.seen = number, l.tail, l.tail
	l.room = l.depth
	for i := range l.slots {
		if l.slots[i].pending && !l.ordered {
			l.free = append(l.free, uint32(i))
		}
		l.slots[i].pending = false
	}
}

// full and issue are called with mu held.
func (l *ledger) full() bool { return l.room <= 0 }

// issue returns the ticket of a request. The ledger is not full.
func (l *ledger) issue(id uint64, length uint32, signaled bool) uint64 {
	position := l.tail
	if l.ordered {
		l.tail++
	} else {
		position, l.free = l.free[len(l.free)-1], l.free[:len(l.free)-1]
	}
	*l.at(position) = slot{id, length, true, signaled}
	l.room--
	return uint64(l.number)<<32 | uint64(position)
}

func (l *ledger) at(position uint32) *slot {
	if l.ordered {
		position &= uint32(len(l.slots) - 1)
	}
	return &l.slots[position]
}

// redeem turns the ticket in wc into the ID of its request, if it is one of this
// ledger's and is outstanding.
func (l *ledger) redeem(wc *driver.WC) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	position := uint32(wc.ID)
	known := int64(position) < int64(len(l.slots))
	if l.ordered {
		known = position-l.head < l.tail-l.head
	}
	if uint32(wc.ID>>32) != l.number || !known || !l.at(position).pending {
		return false
	}
	s := l.at(position)
	wc.ID, s.pending = s.id, false
	if l.ordered {
		wc.Len = min(wc.Len, s.length) // devices leave it undefined for some opcodes
		l.retire(position)
		return true
	}
	// Callers slice their buffer by the length.
	if wc.Status == driver.StatusSuccess && wc.Op != driver.WCRecvWriteImm && wc.Len > s.length {
		wc.Status, wc.Len = driver.StatusLocalLength, 0
	}
	l.free = append(l.free, position)
	l.room++
	return true
}

// retire frees the slots that the completion of a send frees.
func (l *ledger) retire(position uint32) {
	if position-l.head >= l.seen-l.head {
		l.seen = position + 1
	}
	before := l.head
	for ; l.head != l.seen; l.head++ {
		if s := l.at(l.head); s.pending && s.signaled {
			break
		}
	}
	l.room += int(l.head - before)
}

// ledgers finds the ledger of a ticket.
type ledgers struct {
	mu       sync.RWMutex
	last     uint32
	byNumber map[uint32]*ledger
}

// renew gives l a new number, and empties it.
func (all *ledgers) renew(l *ledger) {
	all.close(l)
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byNumber == nil {
		all.byNumber = map[uint32]*ledger{}
	}
	for all.last++; all.last == 0 || all.byNumber[all.last] != nil; {
		all.last++
	}
	all.byNumber[all.last] = l
	l.restart(all.last)
}

// close voids the tickets of l.
func (all *ledgers) close(l *ledger) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byNumber, l.number) // which changes only under this lock
	l.restart(0)
}

// redeem is ledger.redeem.
func (all *ledgers) redeem(wc *driver.WC) bool {
	all.mu.RLock()
	l := all.byNumber[uint32(wc.ID>>32)]
	all.mu.RUnlock()
	return l != nil && l.redeem(wc)
}
