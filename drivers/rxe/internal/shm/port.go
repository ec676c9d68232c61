package shm

import (
	"net/netip"
	"sync"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/timer"
	"github.com/verbena/verbena/verbs/driver"
)

const (
	// maxLinks can end at one lane. More peers are reached by packets.
	maxLinks = 4096
	// qpsPerLink leaves slots for channels that are closing.
	qpsPerLink = slots - slots/8
)

// Address names a lane of a device.
type Address struct {
	Device netip.AddrPort
	Slot   int
}

// Config is what a Port is given by its lane.
type Config struct {
	Address Address
	// Lock is the lane's. It guards the port, and is held for every call in either
	// direction, except RunChores.
	Lock   sync.Locker
	Timers *timer.Set
	// Ready is called from the port's goroutine when there may be something to Poll.
	Ready func()
	// LinkLost, if set, is told of each QP to a lane that has closed a link.
	LinkLost func(qpn uint32, peerDied bool)
	// ChoresDue asks for a call of RunChores.
	ChoresDue func()
}

// Port is the links of one lane.
type Port struct {
	Config
	qps     map[uint32]*QP // that are connected, by number
	lenders map[*QP]struct{}
	peers   map[Address]*peer
	links   map[int]*link // by descriptor
	sockets *socketSet    // nil until the first link

	bells, rings sourceList
	awake        uint32 // 1 between Wake and Sleep
	wideRings    int
	refusing     bool
	closed       bool
	count        struct{ frames, lent, full, fallbacks, corrupt uint64 }

	// Chores are what must not be done under the lock: mapping, unmapping and waiting.
	chores   []func()
	choresMu sync.Mutex // held while they run, which keeps them in order; taken before Lock
}

// peer is a lane that QPs are connected to, or that has dialed this one.
type peer struct {
	address Address
	qps     map[*QP]struct{}
	links   []*link
}

// NewPort returns a port that sleeps.
func NewPort(config Config) *Port {
	return &Port{
		Config: config, qps: map[uint32]*QP{}, lenders: map[*QP]struct{}{}, peers: map[Address]*peer{}, links: map[int]*link{},
		// Waking costs a ring a cache miss, and a bell three system calls.
		rings: sourceList{budget: 1 << 12}, bells: sourceList{budget: 1 << 16},
	}
}

// InUse reports whether the port has any link.
func (p *Port) InUse() bool { return len(p.links) > 0 }

// Poll takes a batch from each busy ring, and reports whether there was any work.
func (p *Port) Poll() bool {
	rang := p.bells.poll()
	return p.rings.poll() || rang
}

// PollSockets looks for the peers that have woken an idle link or hung up, as the
// port's goroutine does. Call Poll afterwards.
func (p *Port) PollSockets() {
	if p.InUse() {
		p.sockets.poll()
	}
}

// socketReady acts on an event of a socket, which may have been closed since.
func (p *Port) socketReady(fd int) {
	switch l := p.links[fd]; {
	case l == nil:
	case l.socket.drain():
		p.bells.add(&l.source, p.awake)
	default:
		l.hungUp()
	}
}

// Wake tells the peers of busy links that the port is being polled.
func (p *Port) Wake() { p.setAwake(1) }

// Sleep asks for a call of Ready. What came before it wakes nobody, so Poll once more.
func (p *Port) Sleep() {
	p.setAwake(0)
	p.bells.shorten()
	p.rings.shorten()
}

func (p *Port) setAwake(awake uint32) {
	p.awake = awake
	for _, s := range p.bells.sources {
		if s.polled != nil && s.polled.Load() != awake {
			s.polled.Store(awake)
		}
	}
}

// Refuse makes all QPs to and from this lane use packets, or lets them stop.
func (p *Port) Refuse(refuse bool) {
	p.refusing = refuse
	for _, l := range p.links {
		l.ours.refusing.Store(bit(refuse))
	}
	if !refuse {
		return
	}
	for _, q := range p.qps {
		q.FallBack(false)
		if q.in != nil {
			q.in.stop(statusUsePackets)
		}
	}
}

func bit(set bool) uint32 {
	if set {
		return 1
	}
	return 0
}

// Recall takes back what has been lent from a region.
func (p *Port) Recall(region *queue.Region) {
	p.recall(func(lent *queue.Region) bool { return lent == region })
}

func (p *Port) recall(matches func(*queue.Region) bool) {
	for q := range p.lenders {
		if q.IsOpen() && q.out.requests.lends(matches) {
			q.FallBack(false)
		}
		if q.in != nil && q.in.responses.lends(matches) {
			q.in.recallReplies()
		}
	}
}

// Withdraw has the peers unmap a file, none of whose regions has a key.
func (p *Port) Withdraw(file *queue.File) {
	// Another goroutine may have yet to recall one of them. Its loans would be read
	// from the next file that gets the index.
	p.recall(func(lent *queue.Region) bool { return lent.File == file })
	for _, l := range p.links {
		l.withdraw(file)
	}
}

func (p *Port) peerAt(address Address) *peer {
	if p.peers[address] == nil {
		p.peers[address] = &peer{address: address, qps: map[*QP]struct{}{}}
	}
	return p.peers[address]
}

func (p *Port) dropIfUnused(other *peer) {
	if len(other.qps) == 0 && len(other.links) == 0 {
		delete(p.peers, other.address)
	}
}

// needsLink reports whether the QPs to a lane lack room on the links to it.
func (p *Port) needsLink(address Address) bool {
	p.Lock.Lock()
	defer p.Lock.Unlock()
	if p.closed || p.peers[address] == nil || len(p.links) >= maxLinks {
		return false
	}
	other, room := p.peers[address], 0
	for _, l := range other.links {
		// Another device may have the address by now.
		if l.theirs.leaving.Load() == 0 && !l.socket.hasHungUp() {
			room += qpsPerLink
		}
	}
	return room < len(other.qps)
}

// adopt adds a link to a lane, or frees it. It takes the lock.
func (p *Port) adopt(l *link, to Address) {
	p.Lock.Lock()
	adopted := p.add(l, to)
	p.Lock.Unlock()
	if !adopted {
		l.free()
	}
}

func (p *Port) add(l *link, to Address) bool {
	if p.closed || len(p.links) >= maxLinks || l.index == 0 && p.peers[to] == nil {
		return false
	}
	if p.sockets == nil {
		p.sockets = newSocketSet(p)
	}
	if p.sockets == nil || !p.sockets.add(l.socket) {
		return false
	}
	p.links[l.socket.fd] = l
	l.peer = p.peerAt(to)
	l.peer.links = append(l.peer.links, l)
	l.ours.refusing.Store(bit(p.refusing))
	l.ours.joined.Store(1)
	l.late = l.socket.hasHungUp()
	return true
}

func (p *Port) later(chore func()) {
	p.chores = append(p.chores, chore)
	if len(p.chores) == 1 {
		p.ChoresDue()
	}
}

// RunChores returns once all chores so far are done. The caller does not hold the lock.
func (p *Port) RunChores() {
	p.choresMu.Lock()
	defer p.choresMu.Unlock()
	p.Lock.Lock()
	chores := p.chores
	p.chores = nil
	p.Lock.Unlock()
	for _, chore := range chores {
		chore()
	}
}

// AddCounters adds the port's counters to sum, by name.
func (p *Port) AddCounters(sum driver.Counters) {
	sum["shm_frames_received"] += p.count.frames
	sum["shm_payloads_lent"] += p.count.lent
	sum["shm_ring_full"] += p.count.full
	sum["shm_fallbacks"] += p.count.fallbacks
	sum["shm_rings_corrupt"] += p.count.corrupt
}

// Close ends all links, as the death of the process would. The returned channel, if
// it is not nil, closes when the port's goroutine has ended, for which that needs
// the lock.
func (p *Port) Close() <-chan struct{} {
	p.closed = true
	for _, l := range p.links {
		l.close(false)
	}
	if p.sockets == nil {
		return nil
	}
	return p.sockets.close()
}
