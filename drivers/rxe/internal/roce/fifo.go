package roce

// fifo is a queue of QPs that reuses its storage.
type fifo struct {
	items []*QP
	head  int
}

func (f *fifo) len() int { return len(f.items) - f.head }

func (f *fifo) push(q *QP) {
	if f.head > len(f.items)/2 && len(f.items) == cap(f.items) {
		n := copy(f.items, f.items[f.head:])
		clear(f.items[n:])
		f.items = f.items[:n]
		f.head = 0
	}
	f.items = append(f.items, q)
}

func (f *fifo) pop() *QP {
	q := f.items[f.head]
	f.items[f.head] = nil
	f.head++
	if f.head == len(f.items) {
		f.items = f.items[:0]
		f.head = 0
	}
	return q
}
