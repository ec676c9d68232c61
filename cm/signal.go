package cm

import "sync"

// signal is a channel that is closed at most once. The zero value is ready for use,
// and makes the channel only when it is needed.
type signal struct {
	mu     sync.Mutex
	ch     chan struct{}
	raised sync.Once
}

func (s *signal) channel() chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) raise() { s.raised.Do(func() { close(s.channel()) }) }
