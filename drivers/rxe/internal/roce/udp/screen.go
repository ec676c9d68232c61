package udp

import (
	"bytes"
	"net/netip"
	"slices"
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

const (
	// maxSenders have their patterns kept. Beyond that, a new one replaces any other.
	maxSenders = 8192
	// maxHeld hosts can have a packet held. Beyond that, the oldest is decided early.
	maxHeld = 16

	// How long a packet waits for the next of its sender.
	holdReliable   = time.Millisecond
	holdUnreliable = 5 * time.Millisecond
	holdDamaged    = 100 * time.Millisecond // a first one that looks damaged, and is not reliable

)

// screen finds the damage that the ICRC alone misses over IPv4.
//
// The ID that makes a damaged packet's ICRC right is a random one, so it breaks its
// sender's pattern. But a sender may also jump, and its first ID can be anything. So
// such a packet is held until the next one tells which it was. If none comes soon, the
// pattern decides. A host's packets keep their order.
//
// On a packet for QP 1 the pattern decides at once. All processes on an address read that
// socket, so the next packet may go to another, and this one may be for another, which
// must get it even if the reader stops or exits.
type screen struct {
	senders map[senderKey]*pattern
	from    netip.AddrPort
	sender  *pattern // that of from; nil if it has none yet
	held    []*suspect

	clock func() time.Duration
	ready func()
	alarm *time.Timer

	holds, dropped uint64
}

// senderKey is an address and a port.
type senderKey [6]byte

func keyOf(from netip.AddrPort) senderKey {
	addr, port := from.Addr().As4(), from.Port()
	return senderKey{addr[0], addr[1], addr[2], addr[3], byte(port >> 8), byte(port)}
}

// suspect is a packet that is held.
type suspect struct {
	wire.Packet
	sender  *pattern
	at, due time.Duration
	excused bool
}

func (s *screen) init(ready func()) {
	started := time.Now()
	s.clock = func() time.Duration { return time.Since(started) }
	s.senders = map[senderKey]*pattern{}
	s.ready = ready
}

// turnTo says whose packets come next, and returns a guess at the first one's ID.
func (s *screen) turnTo(from netip.AddrPort) uint16 {
	if from != s.from && from.Addr().Is4() {
		s.from, s.sender = from, s.senders[keyOf(from)]
	}
	if s.sender == nil {
		return 0
	}
	return s.sender.guess()
}

func (s *screen) noteDamage() {
	if s.sender != nil {
		s.sender.noteDamage()
	}
}

// pass gives a packet whose ICRC is right to r, or else holds or drops it.
func (s *screen) pass(r wire.Receiver, p *wire.Packet) {
	if s.sender == nil {
		s.addSender()
	}
	sender := s.sender
	var now time.Duration
	if !sender.fixed() || len(s.held) > 0 {
		now = s.clock()
		s.decideBefore(r, p, now)
	}
	switch {
	case sender.fits(p, now):
		sender.follow(p, now)
	case sender.givesUp():
		sender.jump(p, s.clock())
	case p.QPN != wire.ManagementQPN:
		s.hold(r, p)
		return
	case sender.excuses(p, now):
		sender.jump(p, s.clock())
	default:
		sender.drop(p)
		s.dropped++
		return
	}
	r.Receive(p)
}

func (s *screen) addSender() {
	for key := range s.senders {
		if len(s.senders) < maxSenders {
			break
		}
		delete(s.senders, key)
	}
	s.sender = new(pattern)
	s.senders[keyOf(s.from)] = s.sender
}

// decideBefore decides on the packet that is held from the host of next, if there is one.
func (s *screen) decideBefore(r wire.Receiver, next *wire.Packet, now time.Duration) {
	for i, h := range s.held {
		switch {
		case h.sender == s.sender:
			s.decide(r, i, !h.sender.refutes(&h.Packet, next, now))
			return
		case h.From.Addr() == next.From.Addr():
			s.decide(r, i, h.excused)
			return
		}
	}
}

func (s *screen) decide(r wire.Receiver, index int, take bool) {
	h := s.held[index]
	s.held = slices.Delete(s.held, index, index+1)
	if take {
		h.sender.jump(&h.Packet, h.at)
		r.Receive(&h.Packet)
	} else {
		h.sender.drop(&h.Packet)
		s.dropped++
	}
}

func (s *screen) hold(r wire.Receiver, p *wire.Packet) {
	if len(s.held) == maxHeld {
		s.decide(r, 0, s.held[0].excused)
	}
	h := &suspect{Packet: *p, sender: s.sender, at: s.clock()}
	h.Payload = bytes.Clone(p.Payload)
	h.excused = s.sender.excuses(p, h.at)
	switch {
	case isReliable(p):
		h.due = h.at + holdReliable
	case !s.sender.known && looksDamaged(p):
		h.due = h.at + holdDamaged
	default:
		h.due = h.at + holdUnreliable
	}
	s.held = append(s.held, h)
	s.holds++
	s.setAlarm()
}

// expire decides on the packets that nothing has followed, and reports whether there were any.
func (s *screen) expire(r wire.Receiver) (expired bool) {
	now := s.clock()
	for i := 0; i < len(s.held); {
		if h := s.held[i]; h.due <= now {
			s.decide(r, i, h.excused)
			expired = true
		} else {
			i++
		}
	}
	if expired {
		s.setAlarm()
	}
	return expired
}

func (s *screen) hurry() {
	for _, h := range s.held {
		h.due = 0
	}
}

// setAlarm has Ready called when the first of the held packets is due.
func (s *screen) setAlarm() {
	if len(s.held) == 0 {
		return
	}
	due := s.held[0].due
	for _, h := range s.held {
		due = min(due, h.due)
	}
	if s.alarm == nil {
		s.alarm = time.AfterFunc(due-s.clock(), s.ready)
	} else {
		s.alarm.Reset(due - s.clock())
	}
}

func (s *screen) close() {
	s.held = nil
	if s.alarm != nil {
		s.alarm.Stop()
	}
}
