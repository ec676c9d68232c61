package rsocket

import (
	"slices"

	"github.com/verbena/verbena/verbs"
)

// post sends a request that holds l. It is signaled if the caller says so, or if
// the tail has grown to a good part of the queue or the ring. So whoever finds one
// of those full has a completion to wait for.
func (s *stream) post(wr *verbs.SendWR, l load, signal bool) error {
	tail := s.tail.plus(l)
	signal = signal || 4*tail.data >= s.depth || 2*tail.controls >= controlDepth || tail.bytes >= s.out.ring.length/4
	if signal {
		wr.ID = tail.id()
	} else {
		wr.Flags = verbs.Unsignaled
	}
	if l.data > 0 {
		wr.ID |= idData
	}
	var err error
	if s.iwarp != nil && wr.Op == verbs.OpWriteImm {
		err = s.iwarp.post(s, wr)
	} else {
		_, err = s.qp.PostSend(*wr)
	}
	if err != nil {
		return err
	}
	s.inFlight = s.inFlight.plus(l)
	s.tail = tail
	if signal {
		s.tail = load{}
		s.signaled++
	}
	return nil
}

func (s *stream) writable() bool {
	return len(s.grants) > 0 && s.limit-s.sent > s.reserve && s.inFlight.data < s.depth && !s.out.full()
}

// put sends a part of p, which is not empty, on a stream that is writable.
func (s *stream) put(p []byte) (int, error) {
	grant := &s.grants[0]
	n := int(min(uint64(min(len(p), maxWrite)), grant.Length))
	wr := verbs.SendWR{Op: verbs.OpWriteImm, Remote: *grant}
	l := load{data: 1}
	var sgl [1]verbs.SGE
	if n <= s.inline {
		wr.Inline = p[:n]
	} else {
		sgl[0] = s.out.put(p[:n])
		wr.SGL = sgl[:]
		n = int(sgl[0].Length)
		l.bytes = n
	}
	wr.Imm = opData<<opShift | uint32(n)
	// A write after a pause may be the only one. If it is signaled, rest need post nothing.
	if err := s.post(&wr, l, s.quiet); err != nil {
		return 0, err
	}
	s.quiet = false
	s.sent++
	grant.Addr += uint64(n)
	grant.Length -= uint64(n)
	if grant.Length == 0 {
		s.grants = slices.Delete(s.grants, 0, 1)
	}
	if s.out.full() {
		s.out.growToward(s.peerSize)
	}
	return n, nil
}

// sendControls sends what is due, as far as the queue has room.
func (s *stream) sendControls() (err error) {
	for err == nil && s.inFlight.controls < controlDepth {
		switch {
		case len(s.pendingControls) > 0:
			wr := verbs.SendWR{Op: verbs.OpWriteImm, Imm: opControl<<opShift | s.pendingControls[0]}
			s.pendingControls = s.pendingControls[1:]
			err = s.post(&wr, load{controls: 1}, true)
		case s.peerShut || s.closing:
			return nil
		case s.in.grantDue():
			err = s.sendGrant()
		case int(s.messages-s.creditedAt) >= s.credits/2:
			err = s.sendCredits(&verbs.SendWR{})
		default:
			return nil
		}
	}
	return err
}

// sendGrant writes the next segment's address into the peer's next slot.
func (s *stream) sendGrant() error {
	// No more than controlDepth grants are in flight, so their sources do not overlap.
	source := int(s.in.grants%controlDepth) * slotLen
	segment, err := s.in.grant()
	if err != nil {
		return err
	}
	putSlot(s.memory.out.Bytes()[source:], s.peer.order, segment)
	target := verbs.RemoteBuffer{Addr: s.peer.slots.Addr + s.nextPeersSlot*slotLen, RKey: s.peer.slots.RKey}
	s.nextPeersSlot = (s.nextPeersSlot + 1) % s.peer.slots.Length
	return s.sendCredits(&verbs.SendWR{SGL: []verbs.SGE{s.memory.out.Slice(source, slotLen)}, Remote: target})
}

// sendCredits sends wr, which may carry a grant, with all the credits there are.
func (s *stream) sendCredits(wr *verbs.SendWR) error {
	wr.Op = verbs.OpWriteImm
	wr.Imm = opCredits<<opShift | uint32(s.messages+uint16(s.credits))
	s.creditedAt = s.messages
	return s.post(wr, load{controls: 1}, false)
}

// control sends a control message after all data that was written.
func (s *stream) control(value uint32) error {
	s.closing = s.closing || value == controlDisconnect
	s.pendingControls = append(s.pendingControls, value)
	return s.sendControls()
}

// probe asks for an ACK unless one is awaited, with a write of nothing that the
// peer's program does not see.
func (s *stream) probe() error {
	if s.signaled > 0 || s.peerClosed {
		return nil
	}
	return s.post(&verbs.SendWR{Op: verbs.OpWrite}, load{controls: 1}, true)
}

// confirmTail asks for a completion for the unsignaled data. Those of probe and of
// the last message need a peer that answers now, though it may have acknowledged the
// data long ago and then paused. A request that stays local, such as to unbind a
// window, completes as soon as all before it have. It reports false if it posts none.
func (s *stream) confirmTail() (posted bool, err error) {
	if !s.canBind || s.tail.data == 0 || s.inFlight.controls >= controlDepth {
		return false, nil
	}
	if s.window == nil {
		window, full := s.memory.pd.AllocMW(verbs.MWType1)
		if full != nil {
			return false, nil //nolint:nilerr // the peer can confirm the data instead
		}
		s.window = window
	}
	return true, s.post(&verbs.SendWR{Op: verbs.OpBindMW, Bind: &verbs.Bind{Window: s.window}}, load{controls: 1}, true)
}

// rest is called now and then. If nothing was written since the last call, it
// finds out whether the last data has arrived, and then shrinks the send buffer.
func (s *stream) rest() error {
	switch {
	case !s.quiet:
		s.quiet = true
		return nil
	case s.tail.data > 0:
		if posted, err := s.confirmTail(); posted {
			return err
		}
		return s.probe()
	}
	return s.out.shrink()
}

// rested reports whether rest has no more to do.
func (s *stream) rested() bool { return s.tail.data == 0 && !s.out.ring.grown }

// flushed reports whether all that was sent has arrived.
func (s *stream) flushed() bool {
	if s.iwarp != nil && !s.peer.readable && !s.peerClosed {
		return false // to close the connection first could reset it, with data on its way
	}
	return s.inFlight == load{} && len(s.pendingControls) == 0
}

// delivered reports whether all data is known to have arrived, as far as that can be known.
func (s *stream) delivered() bool {
	return s.inFlight.data == 0 && (s.iwarp == nil || !s.iwarp.unconfirmed)
}
