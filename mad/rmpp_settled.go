package mad

import "time"

// How long, and how many, whole messages are remembered. The time is that of Linux.
const (
	settledTime = 10 * time.Second
	maxSettled  = 4096
)

// settledMessages remembers the last ACK of messages that have arrived whole. A sender that
// misses it repeats its segments. It then gets the ACK again, and no message counts twice.
type settledMessages struct {
	acks  map[settledKey]rmppHeader
	queue []settledEntry // the oldest first
}

type settledKey struct {
	transferKey
	method Method
}

type settledEntry struct {
	key   settledKey
	until time.Time
}

func (s *settledMessages) add(m *MAD, ack rmppHeader) {
	s.trim(maxSettled - 1)
	if s.acks == nil {
		s.acks = map[settledKey]rmppHeader{}
	}
	key := settledKey{transferOf(m), m.Method}
	s.acks[key] = ack
	s.queue = append(s.queue, settledEntry{key, time.Now().Add(settledTime)})
}

// find returns the last ACK of the message that a segment belongs to.
func (s *settledMessages) find(segment *MAD) (ack rmppHeader, ok bool) {
	s.trim(maxSettled)
	ack, ok = s.acks[settledKey{transferOf(segment), segment.Method}]
	return ack, ok
}

// trim forgets what is too old, and the oldest beyond a count.
func (s *settledMessages) trim(count int) {
	now := time.Now()
	for len(s.queue) > count || len(s.queue) > 0 && now.After(s.queue[0].until) {
		delete(s.acks, s.queue[0].key)
		s.queue = s.queue[1:]
	}
}
