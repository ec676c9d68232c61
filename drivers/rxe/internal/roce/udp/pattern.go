package udp

import (
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

const (
	// A sender is fixed once it has repeated its ID, or begun again at 0, so many times.
	// A network that duplicates a packet should not make it so.
	fixedAfter = 4

	// A counting sender's ID may move by its reach, either way. That starts at firstReach,
	// doubles with each jump, and halves after reachPeriod packets that needed less.
	minReach, firstReach, anyReach = 16, 256, 1 << 15
	reachPeriod                    = 256
	// closeStep is how far an ID moves to show a pattern where there was none.
	closeStep = 4
	// maxDisplaced is less than any error in one byte moves an ID.
	maxDisplaced = 2048
	// Linux adds up to one to the ID for each tick in which it has sent nothing.
	shortestTick = time.Millisecond
	// A counter that is shared with other flows may have moved by sharedSlack, and by one
	// more in each sharedStep. A late reader sees less time pass than the sender did, so
	// sharedReaches times the reach is allowed on top.
	sharedSlack   = 1024
	sharedStep    = time.Microsecond
	sharedReaches = 8

	// Each packet that is dropped for its ID adds a strike, which plain damage wears off
	// by one for each packet. At maxStrikes, any ID is taken.
	strike     = 256
	maxStrikes = 3 * strike
)

// pattern is what is known of how one sender numbers its IPv4 packets:
//
//   - Fixed: always the same ID, or from 0 in each batch, as this device does.
//   - Counting, as the kernel and adapters do, maybe with a counter that flows share.
//   - At random, which is counting with a reach that takes any ID.
type pattern struct {
	known bool
	// The last packet that was taken. Its time is kept only for a sender that counts.
	id  uint16
	psn wire.PSN
	at  time.Duration

	repeats     int
	batches     bool
	mayFragment bool
	mixesFlags  bool
	jumped      bool // the last packet that was taken did not fit

	reach   int
	widest  int // step in this period
	packets int // in this period

	strikes int
	refused bool      // the last packet was dropped for its ID
	starved packetKey // that of the last packet that was dropped
}

// packetKey is what a reliable packet has in common with its retransmission, and another
// packet with the next like it.
type packetKey struct {
	opcode wire.Opcode
	qpn    uint32
	psn    wire.PSN
}

func packetKeyOf(p *wire.Packet) packetKey {
	if isReliable(p) {
		return packetKey{p.Opcode, p.QPN, p.PSN}
	}
	return packetKey{opcode: p.Opcode, qpn: p.QPN}
}

func abs(n int) int { return max(n, -n) }

// fixed is false for a sender that has lately needed a wide reach, whatever it does now.
func (s *pattern) fixed() bool { return s.repeats >= fixedAfter && s.reach <= 2*firstReach }

// guess returns the likeliest ID at the start of the next datagram.
func (s *pattern) guess() uint16 {
	switch {
	case !s.known || s.repeats > 0 && s.id < maxSegments:
		return 0
	case s.repeats > 0:
		return s.id
	}
	return s.id + 1
}

// step returns how far the ID has moved, either way.
func (s *pattern) step(p *wire.Packet) int { return int(int16(p.ID - s.id)) }

// fits reports whether a packet continues the pattern. For a fixed one, now is not used.
func (s *pattern) fits(p *wire.Packet, now time.Duration) bool {
	step, psnStep := s.step(p), p.PSN.Since(s.psn)
	switch {
	case !s.known:
		return p.Ident == wire.Ident{}
	case p.MayFragment != s.mayFragment && !s.mixesFlags:
		return false
	case step == 0 || step == 1:
		return true
	case s.fixed():
		// The first batch of all may have lost its start, which the PSN then shows.
		return s.id < maxSegments && p.ID < maxSegments && (s.batches || int(p.ID) <= abs(psnStep))
	}
	rested := int64(p.ID-s.id) <= int64(s.reach)+int64((now-s.at)/shortestTick)
	return abs(step) <= s.reach || rested || s.movesWithPSN(step, psnStep)
}

// movesWithPSN reports whether loss or reordering explains a step of the ID.
func (s *pattern) movesWithPSN(step, psnStep int) bool {
	if abs(int(int16(step-psnStep))) <= minReach {
		return true
	}
	// A shared counter moves the same way as the PSN, by up to its reach for each packet.
	return abs(psnStep) <= maxDisplaced && step*psnStep > 0 && abs(step) <= min(abs(psnStep)*s.reach, maxDisplaced)
}

// refutes reports whether next shows that the packet before it, which did not fit, was
// damaged: the sender goes on as if there had been no such ID.
func (s *pattern) refutes(suspect, next *wire.Packet, now time.Duration) bool {
	switch {
	case s.fixed():
	case s.reach > maxDisplaced:
		return false // so much fits that next may do so by chance
	case suspect.MayFragment == next.MayFragment && s.leadsTo(suspect.ID, next.ID):
		return false
	case s.known && s.jumped:
		return s.fits(next, now) && abs(s.step(next)) <= closeStep
	}
	return s.fits(next, now)
}

// leadsTo reports whether next is close to id, or the counter has passed id on its way there.
func (s *pattern) leadsTo(id, next uint16) bool {
	return abs(int(int16(next-id))) < maxSegments || id-s.id < next-s.id && int16(next-s.id) > 0
}

// excuses reports whether to take a packet that does not fit, if no other follows it.
// What is reliable can be dropped in doubt, since it comes again.
func (s *pattern) excuses(p *wire.Packet, now time.Duration) bool {
	switch {
	case s.refused:
		return true
	case !s.known:
		return !looksDamaged(p) || !isReliable(p) && !p.MayFragment
	case s.fixed() || p.MayFragment != s.mayFragment && !s.mixesFlags:
		return false
	}
	slack := sharedSlack + sharedReaches*int64(s.reach) + int64((now-s.at)/sharedStep)
	return !isReliable(p) || s.jumped || int64(p.ID-s.id) <= slack
}

func isReliable(p *wire.Packet) bool {
	service := p.Opcode.Service()
	return service == wire.RC || service == wire.XRC
}

// looksDamaged is for the first packet of a sender, whose ID is most often 0.
func looksDamaged(p *wire.Packet) bool {
	return p.OneByteFromZero(p.Len(len(p.Payload)) + wire.ICRCLen)
}

// follow takes note of a packet that fits.
func (s *pattern) follow(p *wire.Packet, now time.Duration) {
	step := s.step(p)
	switch {
	case !s.known:
		*s = pattern{known: true, repeats: fixedAfter - 1, reach: firstReach}
	case step == 0 && !s.batches || p.ID == 0 && s.id < maxSegments:
		s.repeats = min(s.repeats+1, fixedAfter)
	case p.ID < maxSegments:
		s.batches = true
	default:
		s.repeats = 0
		s.batches = false
	}
	if s.strikes > 0 && s.starved == packetKeyOf(p) {
		s.strikes = max(s.strikes-strike, 0)
		s.starved = packetKey{}
	}
	s.jumped = false
	s.take(p, now)
	s.widest = max(s.widest, abs(step))
	s.packets++
	if s.packets == reachPeriod {
		s.reach = max(minReach, s.reach/2, min(s.reach, 2*s.widest))
		s.widest, s.packets = 0, 0
	}
}

// jump takes note of a packet that does not fit, and is taken. Two in a row mean that
// there is no pattern.
func (s *pattern) jump(p *wire.Packet, now time.Duration) {
	s.reach = min(max(2*s.reach, firstReach), anyReach)
	if s.jumped || s.givesUp() {
		s.reach = anyReach
	}
	if s.known && p.MayFragment != s.mayFragment {
		s.mixesFlags = true
	}
	s.known, s.jumped = true, true
	s.repeats, s.strikes = 0, 0
	s.take(p, now)
}

func (s *pattern) take(p *wire.Packet, now time.Duration) {
	s.id, s.psn = p.ID, p.PSN
	s.at = now
	s.mayFragment = p.MayFragment
	s.refused = false
}

// drop takes note of a packet that is dropped for its ID. The strike stays unless the
// packet comes again and fits, which it does not if QPs with counters of their own share
// a port. So no connection can stall.
func (s *pattern) drop(p *wire.Packet) {
	s.strikes += strike
	s.starved = packetKeyOf(p)
	s.refused = true
}

// noteDamage is for a packet that no ID makes right. Where there are many, a few that
// seem right are no sign that the pattern is wrong.
func (s *pattern) noteDamage() {
	s.strikes = max(s.strikes-1, 0)
	s.refused = false
}

func (s *pattern) givesUp() bool { return s.strikes >= maxStrikes }
