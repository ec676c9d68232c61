package roce

import "math/rand/v2"

// table finds objects by a 24-bit number. Numbers are unpredictable, because
// they are all that keeps a stranger's packets out.
type table[T any] struct {
	all map[uint32]*T
	// recent spares the map, which costs as much as the rest of a small packet.
	recent [256]struct {
		number uint32
		value  *T
	}
}

func (t *table[T]) add(random *rand.Rand, value *T) uint32 {
	if t.all == nil {
		t.all = map[uint32]*T{}
	}
	for {
		// The lowest numbers and the highest have special meanings.
		if n := 16 + random.Uint32N(1<<24-17); t.all[n] == nil {
			t.all[n] = value
			return n
		}
	}
}

func (t *table[T]) get(n uint32) *T {
	slot := &t.recent[uint8(n)]
	if slot.number != n || slot.value == nil {
		slot.number, slot.value = n, t.all[n]
	}
	return slot.value
}

func (t *table[T]) remove(n uint32) {
	delete(t.all, n)
	t.recent[uint8(n)].value = nil
}
