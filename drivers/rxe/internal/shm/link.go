package shm

import (
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/internal/shmem"
)

// link is one lane's end of what it shares with another.
type link struct {
	source
	port         *Port
	peer         *peer
	socket       socket
	mem          []byte
	late         bool // the peer had hung up before we joined, and its lane may be another's by now
	index        int  // of our side: 0 if we dialed
	ours, theirs *side

	senders   []senderSlot
	freeSlots []int
	receivers []*receiver // by the peer's slot

	offered       []*queue.File // by their index in ours.offers
	lastOffer     uint64
	borrowed      []borrowed // by their index in theirs.offers
	offersChanged bool       // followOffers is among the chores
}

type senderSlot struct {
	sender  *sender
	closing bool // the receiver has yet to release it
}

func newLink(port *Port, s socket, mem []byte, index int) *link {
	l := &link{
		port: port, socket: s, mem: mem, index: index,
		ours: overlay[side](mem[index*grain/2:]), theirs: overlay[side](mem[(1-index)*grain/2:]),
	}
	l.source = source{poll: l.answerBell, polled: &l.ours.awake}
	return l
}

// slot returns the memory of a channel whose sender is on the side with that index.
func (l *link) slot(index, slot int) []byte {
	return l.mem[grain+(2*slot+index)*slotLen:][:slotLen]
}

// usable reports whether a channel can be opened.
func (l *link) usable() bool {
	return l.theirs.leaving.Load() == 0 && l.theirs.refusing.Load() == 0 && (len(l.freeSlots) > 0 || len(l.senders) < slots)
}

func (l *link) takeSlot(s *sender) int {
	slot := len(l.senders)
	if n := len(l.freeSlots); n > 0 {
		slot = l.freeSlots[n-1]
		l.freeSlots = l.freeSlots[:n-1]
	} else {
		l.senders = append(l.senders, senderSlot{})
	}
	l.senders[slot].sender = s
	return slot
}

// ring tells the peer of what the caller has just stored atomically. The peer clears
// polled and awake before its last look, so either it sees that store or this sees
// the cleared word. If polled is nil, the bit is set in any case.
func (l *link) ring(bit int, polled *atomic.Uint32) {
	if polled == nil || polled.Load() == 0 {
		l.setBit(bit)
	}
	if awake := &l.theirs.awake; awake.Load() == 0 && awake.Swap(1) == 0 {
		l.socket.wake()
	}
}

// setBit alone is for news that can wait until the peer wakes for something else.
func (l *link) setBit(bit int) {
	word, mask := &l.theirs.bell[bit/64], uint64(1)<<(bit%64)
	if word.Load()&mask == 0 {
		word.Or(mask)
		l.theirs.summary.Or(1 << (bit / 64))
	}
}

// answerBell has the rings polled whose bits are set, and reports whether any was.
func (l *link) answerBell() bool {
	if l.ours.summary.Load() == 0 {
		return false
	}
	for words := l.ours.summary.Swap(0) & (1<<len(l.ours.bell) - 1); words != 0; words &= words - 1 {
		word := bits.TrailingZeros64(words)
		for set := l.ours.bell[word].Swap(0); set != 0; set &= set - 1 {
			switch bit := word*64 + bits.TrailingZeros64(set); {
			case bit >= filesBit:
				l.filesRang()
			case bit == receiverBit(bit/2):
				l.receiverRang(bit / 2)
			default:
				l.senderRang(bit / 2)
			}
		}
	}
	return true
}

func (l *link) filesRang() {
	if !l.offersChanged {
		l.offersChanged = true
		l.port.later(l.followOffers)
	}
}

func (l *link) receiverRang(slot int) {
	for len(l.receivers) <= slot {
		l.receivers = append(l.receivers, nil)
	}
	if l.receivers[slot] == nil {
		l.receivers[slot] = attach(l, slot)
	}
	if r := l.receivers[slot]; r != nil {
		l.port.rings.add(&r.source, 1)
	}
}

func (l *link) senderRang(slot int) {
	if slot >= len(l.senders) {
		return
	}
	s, mem := &l.senders[slot], l.slot(l.index, slot)
	switch {
	case s.sender != nil:
		s.sender.rung = true
		l.port.rings.add(&s.sender.source, 1)
	case s.closing && overlay[channel](mem).phase.Load() == phaseReleased:
		s.closing = false
		l.port.later(func() {
			if !freePages(mem) {
				clear(mem) // the pages are locked, as after mlockall
			}
			l.port.Lock.Lock()
			defer l.port.Lock.Unlock()
			l.freeSlots = append(l.freeSlots, slot)
		})
	}
}

// drainRounds is enough to empty a ring, and ends the work for a peer that has hung
// up and goes on writing.
const drainRounds = 4096

// hungUp closes a link that the peer has closed. What it left is still taken.
func (l *link) hungUp() {
	l.answerBell()
	for _, r := range l.receivers {
		for i := 0; r != nil && r.polled != nil && i < drainRounds && r.poll(); i++ {
		}
	}
	died := l.theirs.joined.Load() != 0 && l.theirs.leaving.Load() == 0 && !l.late
	l.close(died)
	if lost := l.port.LinkLost; lost != nil {
		for q := range l.peer.qps {
			lost(q.Num, died)
		}
	}
}

// close ends the link. Its QPs go on with packets, unless the peer has died.
func (l *link) close(peerDied bool) {
	for i := range l.senders {
		if s := l.senders[i].sender; s != nil {
			s.abandon(peerDied)
		}
	}
	for _, r := range l.receivers {
		if r != nil {
			r.recallReplies()
			r.detach()
		}
	}
	l.polled = nil
	p := l.port
	p.sockets.remove(l.socket)
	delete(p.links, l.socket.fd)
	l.peer.links = slices.DeleteFunc(l.peer.links, func(other *link) bool { return other == l })
	p.dropIfUnused(l.peer)
	p.later(l.free)
}

// free is a chore, and the last one of its link.
func (l *link) free() {
	l.socket.close()
	shmem.Unmap(l.mem)
	for _, b := range l.borrowed {
		if b.mem != nil {
			shmem.Unmap(b.mem)
		}
	}
}
