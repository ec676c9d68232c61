package udp

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

// Switches and bonds tell flows apart by the UDP source port, so a link sends from
// several sockets, which it makes as new flows appear. Each destination slot has a pool
// of its own: an interface's GRO merges the packets of one source port, and the kernel
// gives them all to the slot of the first, which may be another process's.

const (
	// Source ports lie where those of adapters do.
	firstSourcePort, sourcePorts = 0xc000, 0x4000
	bindAttempts                 = 32

	// A pool grows to maxPool sockets while its link has fewer than plentySources, and
	// to minPool after that.
	minPool, maxPool = 2, 8
	plentySources    = 16
	// Beyond the first of each link, a process has at most maxSources, and at most one
	// for each descriptorShare descriptors that it may open.
	maxSources      = 1024
	descriptorShare = 8

	// flowClasses is prime, so that labels in even steps fall into different classes.
	flowClasses = 61
	// anySlot has the pool for packets that pass no interface's GRO, or are not steered.
	anySlot = -1

	// A source that has sent so often for an owner who polls is no longer watched.
	unwatchAfter = 16
)

// sourcesInProcess counts the sources beyond the first of each link.
var sourcesInProcess atomic.Int32

// source is a socket that sends.
type source struct {
	fd      descriptor
	addr    netip.AddrPort
	watched bool
	sends   int // while watched, for an owner who polls
}

// pool is the sources for one slot. A class of flows keeps the one that it is given.
type pool struct {
	members []*source
	byClass [flowClasses]*source
	turn    int
}

// sources is all that a link sends from.
type sources struct {
	own       source // the socket that receives, for a link that can get no other
	all       []*source
	unused    *source // the first, until a pool takes it
	unwatched []*source
	full      *source // is watched for room too
	pools     map[int]*pool
	last      *pool
	lastSlot  int
}

// initSources makes the first source at once, so that there is one to fall back on.
func (s *socket) initSources(own netip.AddrPort) {
	s.sources.own = source{fd: s.fd, addr: own}
	s.sources.pools = map[int]*pool{}
	s.sources.unused = s.addSource()
}

// sourceFor returns the same source for the same arguments, as long as the link lives.
func (s *socket) sourceFor(route *wire.Route, slot int) *source {
	ss := &s.sources
	class := (route.Flow + uint32(slot)) % flowClasses
	if to := route.To.Addr(); isNear(to, ss.own.addr.Addr()) || to.IsMulticast() {
		slot = anySlot
	}
	if ss.last == nil || ss.lastSlot != slot {
		if ss.pools[slot] == nil {
			ss.pools[slot] = new(pool)
		}
		ss.last, ss.lastSlot = ss.pools[slot], slot
	}
	p := ss.last
	if p.byClass[class] == nil {
		p.byClass[class] = s.nextSource(p, slot)
	}
	return p.byClass[class]
}

// nextSource returns a new source if the pool can grow, and else its members in turn.
func (s *socket) nextSource(p *pool, slot int) *source {
	ss := &s.sources
	added := ss.unused
	ss.unused = nil
	if added == nil && (len(p.members) < minPool || len(p.members) < maxPool && len(ss.all) < plentySources) {
		added = s.addSource()
	}
	switch {
	case added != nil:
		p.members = append(p.members, added)
		return added
	case len(p.members) > 0:
		p.turn++
		return p.members[p.turn%len(p.members)]
	case len(ss.all) > 0:
		return ss.all[(slot-anySlot)%len(ss.all)]
	}
	return &ss.own
}

// addSource returns nil if the process has its share, or the system refuses.
func (s *socket) addSource() *source {
	ss := &s.sources
	if len(ss.all) > 0 && int(sourcesInProcess.Load()) >= sourceLimit() {
		return nil
	}
	fd, err := s.fd.newBeside(func() (descriptor, error) { return newDescriptor(s.is4) })
	if err != nil {
		return nil
	}
	added := &source{fd: fd}
	if errors.Join(s.prepareToSend(fd), added.bind(ss.own.addr.Addr(), s.scope)) != nil {
		fd.close()
		return nil
	}
	s.askForBounces(fd)
	if len(ss.all) > 0 {
		sourcesInProcess.Add(1)
	}
	ss.all = append(ss.all, added)
	if !s.watchSource(added, 0) {
		ss.unwatched = append(ss.unwatched, added)
	}
	return added
}

func sourceLimit() int {
	limit := unix.Rlimit{Cur: maxSources * descriptorShare}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // if this fails, maxSources holds
	return int(min(limit.Cur/descriptorShare, maxSources))
}

func (from *source) bind(addr netip.Addr, scope uint32) (err error) {
	for range bindAttempts {
		from.addr = netip.AddrPortFrom(addr, uint16(firstSourcePort+rand.IntN(sourcePorts)))
		err = from.fd.bind(from.addr, scope)
		if !errors.Is(err, unix.EADDRINUSE) {
			break
		}
	}
	return err
}

// watchSource has each new error of a source cause a call of Ready, and those events too.
func (s *socket) watchSource(from *source, events uint32) bool {
	op := unix.EPOLL_CTL_ADD
	if from.watched {
		op = unix.EPOLL_CTL_MOD
	}
	if s.watch.Control(op, int(from.fd), events|unix.EPOLLET) != nil {
		return false
	}
	from.watched = true
	from.sends = 0
	return true
}

// watchSources is for an owner who stops polling. It reports whether all are watched.
func (s *socket) watchSources(full *source) bool {
	ss := &s.sources
	for n := len(ss.unwatched); n > 0; n-- {
		if !s.watchSource(ss.unwatched[n-1], 0) {
			return false
		}
		ss.unwatched = ss.unwatched[:n-1]
	}
	if ss.full != nil && ss.full != full && !s.watchSource(ss.full, 0) {
		return false
	}
	ss.full = full
	return full == nil || s.watchSource(full, unix.EPOLLOUT)
}

// noteSend stops watching a source that is busy while the owner polls, since a watch
// costs each packet some time. Idle ones stay, so that Arm need not add them all again.
func (s *socket) noteSend(from *source) {
	if s.watched || !from.watched {
		return
	}
	from.sends++
	if from.sends >= unwatchAfter && s.watch.Control(unix.EPOLL_CTL_DEL, int(from.fd), 0) == nil {
		from.watched = false
		s.sources.unwatched = append(s.sources.unwatched, from)
	}
}

func (s *socket) closeSources() {
	for _, from := range s.sources.all {
		from.fd.close()
	}
	sourcesInProcess.Add(-int32(max(len(s.sources.all)-1, 0)))
	s.sources.all = nil
}
