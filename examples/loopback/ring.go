package loopback

// ring is a queue of fixed size, so that the hot path does not allocate.
type ring[T any] struct {
	slots       []T
	first, used int
}

func newRing[T any](depth int) ring[T] { return ring[T]{slots: make([]T, depth)} }

func (r *ring[T]) full() bool { return r.used == len(r.slots) }

func (r *ring[T]) oldest() *T { return &r.slots[r.first] }

// push returns a new slot for the caller to fill.
func (r *ring[T]) push() *T {
	r.used++
	return &r.slots[(r.first+r.used-1)%len(r.slots)]
}

func (r *ring[T]) pop() { r.first, r.used = (r.first+1)%len(r.slots), r.used-1 }
