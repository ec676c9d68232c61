package lane

import (
	"maps"
	"slices"
	"sync/atomic"
)

// One goroutine may play both ends of a connection, and poll only one of them. So a
// caller who finds no work also runs rounds of the lane's neighbours.

// A neighbour that needs no help is left alone for up to maxHelpGap empty rounds,
// since its own callers may be at work on another processor.
const maxHelpGap = 256

// help paces the rounds that callers run for neighbours.
type help struct {
	streak     streak // of callers who poll no CQ of this lane
	sinceHelp  int32  // empty rounds
	helpGap    atomic.Int32
	nextHelped atomic.Uint32
}

// countQP adds a QP that leads to a neighbour, or with -1 removes one.
func (l *Lane) countQP(neighbour *Lane, change int) {
	if neighbour == nil {
		return
	}
	known := len(l.qpsTo)
	l.qpsTo[neighbour] += change
	if l.qpsTo[neighbour] == 0 {
		delete(l.qpsTo, neighbour)
		l.partner.CompareAndSwap(neighbour, nil)
		neighbour.partner.CompareAndSwap(l, nil)
	}
	if len(l.qpsTo) != known {
		l.neighbours.list.Store(new(slices.Collect(maps.Keys(l.qpsTo))))
	}
}

// notePartner is called for a post to a neighbour.
func (l *Lane) notePartner(neighbour *Lane) {
	if l.partner.Load() != neighbour {
		l.partner.Store(neighbour)
	}
	if neighbour.partner.Load() != l {
		neighbour.partner.Store(l)
	}
}

func (l *Lane) helpIsDue() bool {
	if len(l.qpsTo) == 0 {
		return false
	}
	l.sinceHelp++
	if l.sinceHelp <= l.helpGap.Load() {
		return false
	}
	l.sinceHelp = 0
	return true
}

// helpNeighbours runs a round of the partner, or if that has no work, of the next
// neighbour in turn. The caller does not hold the lock.
func (l *Lane) helpNeighbours() (worked bool) {
	partner := l.partner.Load()
	worked = partner != nil && partner.tryRound()
	if all := l.neighbours.All(); !worked && len(all) > 0 {
		next := all[l.nextHelped.Add(1)%uint32(len(all))]
		worked = next != partner && next.tryRound()
	}
	switch gap := l.helpGap.Load(); {
	case worked && gap > 0:
		l.helpGap.Store(0)
	case !worked && gap < maxHelpGap:
		l.helpGap.Store(2*gap + 1)
	}
	return worked
}

// tryRound does nothing to a lane that is locked, since somebody is at work there.
func (l *Lane) tryRound() (worked bool) {
	if !l.mu.TryLock() {
		return false
	}
	worked = l.err == nil && l.drive(&l.streak, streakPolls)
	l.unlock()
	return worked
}

// endOtherLeases is for a caller who parks, and may hold the lease of other lanes
// too. Where another caller is polling, that one takes the lease again at once.
func (l *Lane) endOtherLeases() {
	for _, set := range []*Set{l.siblings, &l.neighbours} {
		for _, other := range set.All() {
			if !other.isPolled.Load() {
				continue
			}
			other.leaseRecalled.Store(true)
			if other.mu.TryLock() {
				other.leaseRecalled.Store(false)
				other.endLease()
				other.unlock()
			}
		}
	}
}
