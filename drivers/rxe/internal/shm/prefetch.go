package shm

import "github.com/verbena/verbena/drivers/rxe/internal/dma"

// Half the time of a short message goes to taking a line of the ring from the reader's
// cache. A writer that starts on that early does its other work meanwhile.

const (
	recordsPerLine = 4 // of the shortest
	streamAhead    = 4 // lines
	maxAhead       = 24
)

// Prepare is called before so many requests are posted to the open channel. Only a
// stream takes more lines than it fills, since the reader looks at the next at once.
func (q *QP) Prepare(requests int) {
	s := q.out
	lines := max(1+requests/recordsPerLine, s.requests.likelyLines())
	if s.listed && s.posts > 1 {
		lines += streamAhead
	}
	s.posts++
	s.posted = true
	s.requests.prefetch(min(lines, maxAhead))
}

// expectAnswer is called when a request arrives. A QP that has sent something since the
// last one will likely do so again.
func (q *QP) expectAnswer() {
	if s := q.out; s != nil && s.posted {
		s.posted = false
		s.requests.prefetch(s.requests.likelyLines())
	}
}

// likelyLines guesses that the next frame is as long as the last, if that was short.
func (w *writer) likelyLines() int {
	if w.lastLength > streamAhead*line {
		return 1
	}
	return roundToLine(w.lastLength) / line
}

func (w *writer) prefetch(lines int) {
	at := offsetOf(w.head)
	dma.PrefetchWrite(&w.data[at], min(lines, (w.free()-at)/line))
}
