package shm

import (
	"math"
	"sync/atomic"
)

// source is a ring or a bell: something that a port polls while it is busy, and is
// told of by the peer once it has been idle for a while.
type source struct {
	poll func() (worked bool)
	// polled is the word that tells the peer so. It is nil once the source has ended.
	polled *atomic.Uint32
	listed bool
	idle   int // rounds
}

// A list this short costs a round next to nothing, so its sources stay in it for
// maxIdle rounds.
const (
	shortList = 4
	maxIdle   = 1 << 22
)

// sourceList is the sources that are polled.
type sourceList struct {
	sources []*source
	// budget is how many polls of all sources in the list an idle one lasts.
	budget int
}

// add lists a source, and sets the word that the peer sees.
func (l *sourceList) add(s *source, polled uint32) {
	s.idle = 0
	if s.polled.Load() != polled {
		s.polled.Store(polled)
	}
	if !s.listed {
		s.listed = true
		l.sources = append(l.sources, s)
	}
}

// poll polls each source once, and drops those that have ended or are idle.
func (l *sourceList) poll() (worked bool) {
	for i := 0; i < len(l.sources); i++ {
		s := l.sources[i]
		if s.polled != nil {
			s.idle++
			n := len(l.sources)
			leaving := s.idle > maxIdle || n > shortList && s.idle*n > l.budget
			var was uint32
			if leaving {
				was = s.polled.Swap(0) // before the last look: see link.ring
			}
			if s.poll() {
				worked = true
				s.idle = 0
			}
			if leaving && s.idle == 0 && s.polled != nil {
				s.polled.Store(was)
			}
			if !leaving || s.idle == 0 {
				continue
			}
		}
		last := len(l.sources) - 1
		s.listed = false
		l.sources[i] = l.sources[last]
		l.sources[last] = nil
		l.sources = l.sources[:last]
		i--
	}
	return worked
}

// shorten has the next poll drop all idle sources from a list that is not short.
func (l *sourceList) shorten() {
	if len(l.sources) > shortList {
		for _, s := range l.sources {
			s.idle = math.MaxInt32 / 2
		}
	}
}
