package queue

import (
	"crypto/rand"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
)

// NumberBits is the width of a QP number, of an SRQ number, and of a key's index.
const NumberBits = 24

// Table finds objects by number, without a lock. Numbers are random, to
// keep a stranger's packets out. The low bits of a
// number are its slot, and a number is chosen so that its slot is free.
type Table[T any] struct {
	// Quarantine is how many of the numbers that were removed last are not given out.
	Quarantine int

	slots atomic.Pointer[[]atomic.Pointer[T]] // its length is a power of two

	mu      sync.Mutex // guards what follows, and the stores to slots
	numbers []uint32   // of each slot, or 0
	count   int
	removed []uint32 // the oldest first
}

// At returns the only object that can have the number, or nil. The caller compares
// the object's own number.
func (t *Table[T]) At(number uint32) *T {
	slots := t.slots.Load()
	if slots == nil {
		return nil
	}
	return (*slots)[int(number)&(len(*slots)-1)].Load()
}

// Add chooses a number that is base plus so many random bits, and publishes what
// create returns for it. A good part of those numbers must be free.
func (t *Table[T]) Add(base uint32, bits int, create func(number uint32) *T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if 2*t.count >= len(t.numbers) {
		t.grow()
	}
	for {
		number := base | random()>>(32-bits)
		slot := int(number) & (len(t.numbers) - 1)
		// The lowest numbers and the highest have special meanings.
		if number >= 16 && number != 1<<NumberBits-1 && t.numbers[slot] == 0 && !slices.Contains(t.removed, number) {
			t.numbers[slot] = number
			t.count++
			(*t.slots.Load())[slot].Store(create(number))
			return
		}
	}
}

// grow doubles the slots. Numbers whose low bits differed still differ in them.
func (t *Table[T]) grow() {
	numbers := make([]uint32, max(2*len(t.numbers), 16))
	slots := make([]atomic.Pointer[T], len(numbers))
	for _, number := range t.numbers {
		if number != 0 {
			slot := int(number) & (len(numbers) - 1)
			numbers[slot] = number
			slots[slot].Store(t.At(number))
		}
	}
	t.numbers = numbers
	t.slots.Store(&slots)
}

// Replace publishes another object under a number. A reader who found the old one
// earlier may still be using it.
func (t *Table[T]) Replace(number uint32, object *T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	(*t.slots.Load())[int(number)&(len(t.numbers)-1)].Store(object)
}

// Remove unpublishes an object. A reader who found it earlier may still be using it.
func (t *Table[T]) Remove(number uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	slot := int(number) & (len(t.numbers) - 1)
	t.numbers[slot] = 0
	t.count--
	if t.Quarantine > 0 {
		t.removed = append(t.removed[max(len(t.removed)+1-t.Quarantine, 0):], number)
	}
	(*t.slots.Load())[slot].Store(nil)
}

func random() uint32 {
	var b [4]byte
	_, _ = rand.Read(b[:]) // never fails
	return binary.NativeEndian.Uint32(b[:])
}
