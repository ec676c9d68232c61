package mad

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/verbena/verbena/mad/driver"
)

// maxTransfers is how many segmented messages an agent may be sending at a time, and how
// many requests it may be receiving.
const maxTransfers = 1024

// transferKey tells one peer's transaction from another's.
type transferKey struct {
	tid uint64
	qpn uint32
	lid uint16
	gid GID
}

func transferOf(m *MAD) transferKey {
	return transferKey{m.TID, max(m.Peer.QPN, 1), m.Peer.LID, m.Peer.GID}
}

// rmppSender sends one message. The agent's mutex guards all but head.
type rmppSender struct {
	head     MAD // without the data
	template driver.Packet
	data     []byte

	segments, acked, sent, windowLast uint32

	timeouts int // since the last progress
	timer    *time.Timer
}

// hasDue reports whether the window lets out a segment that has not been sent.
func (s *rmppSender) hasDue() bool { return s.sent < min(s.segments, s.windowLast) }

// due returns a burst of those segments. A receiver need not acknowledge before its
// window is full, so the rest of a wider window follows when the timer expires.
func (s *rmppSender) due() []driver.Packet {
	offset, size := s.head.Class.payload()
	classHeader := offset - rmppPayloadOffset
	var packets []driver.Packet
	for s.hasDue() && len(packets) < rmppBurst {
		data := s.data[int(s.sent)*size:]
		s.sent++
		p, h := s.template, rmppHeader{kind: rmppData, segment: s.sent}
		n := copy(p.Data[offset:], data)
		if s.sent == 1 {
			h.flags, h.length = rmppFirst, uint32(len(s.data)+int(s.segments)*classHeader)
		}
		if s.sent == s.segments {
			h.flags, h.length = h.flags|rmppLast, uint32(classHeader+n)
		}
		h.put(&p)
		packets = append(packets, p)
	}
	return packets
}

func (a *Agent) beginTransfer(m MAD) error {
	if len(m.Data) > maxMessage {
		return fmt.Errorf("%w: the answer has %d bytes, and the limit is %d", ErrLimit, len(m.Data), maxMessage)
	}
	_, size := m.Class.payload()
	s := &rmppSender{data: slices.Clone(m.Data), segments: uint32(max(1, (len(m.Data)+size-1)/size)), windowLast: 1}
	m.Data = nil
	s.head = m
	if err := m.packet(&s.template); err != nil {
		return err
	}
	key := transferOf(&m)

	a.mu.Lock()
	switch {
	case a.life.Err() != nil:
		a.mu.Unlock()
		return context.Cause(a.life)
	case a.outgoing[key] != nil: // the request came twice
		a.mu.Unlock()
		return nil
	case len(a.outgoing) == maxTransfers:
		a.mu.Unlock()
		return fmt.Errorf("%w: %d segmented answers are under way", ErrLimit, maxTransfers)
	}
	a.outgoing[key] = s
	s.timer = time.AfterFunc(a.options.Timeout, func() { a.transferExpired(s) })
	packets := s.due()
	a.mu.Unlock()
	_, err := a.transmit(packets)
	return err
}

// steerTransfer takes a requester's ACK, stop or abort, or its packet that has a fault.
func (a *Agent) steerTransfer(m *MAD, h rmppHeader) {
	a.mu.Lock()
	key, fault := transferOf(m), h.fault()
	if fault != 0 || h.kind != rmppAck {
		a.dropRequest(key)
	}
	s := a.outgoing[key]
	switch {
	case s == nil:
		// An ACK of segment 0 is the requester's turn to receiving. It may offer a wider
		// window, but an answer can always start with one segment.
		a.mu.Unlock()
		if fault != 0 {
			a.control(m, rmppHeader{kind: rmppAbort, status: fault})
		}
	case fault != 0:
		a.abortTransfer(s, fault)
	case h.kind == rmppStop || h.kind == rmppAbort:
		a.endTransfer(s)
		a.log(slog.LevelWarn, "answer not delivered", &s.head, "error", rmppError("the receiver", h.status))
	case h.segment > min(s.segments, s.windowLast):
		a.abortTransfer(s, rmppSegmentTooBig)
	case h.segment == s.segments:
		a.endTransfer(s)
	default:
		if h.segment > s.acked {
			s.acked, s.sent, s.timeouts = h.segment, max(s.sent, h.segment), 0
			s.timer.Reset(a.options.Timeout)
		}
		s.windowLast = max(s.windowLast, h.length)
		a.continueTransfer(s)
	}
}

func (a *Agent) transferExpired(s *rmppSender) {
	a.mu.Lock()
	switch {
	case a.outgoing[transferOf(&s.head)] != s:
		a.mu.Unlock()
	case s.hasDue():
		s.timer.Reset(a.options.Timeout)
		a.continueTransfer(s)
	case s.timeouts+1 >= a.options.Attempts:
		a.abortTransfer(s, rmppTooManyRetries)
	default:
		s.timeouts++
		s.sent = s.acked
		s.timer.Reset(a.options.Timeout)
		a.continueTransfer(s)
	}
}

// continueTransfer sends what is due. It releases the mutex.
func (a *Agent) continueTransfer(s *rmppSender) {
	packets := s.due()
	a.mu.Unlock()
	if len(packets) == 0 {
		return
	}
	if _, err := a.transmit(packets); err != nil {
		a.log(slog.LevelWarn, "segment not sent", &s.head, "error", err)
	}
}

// endTransfer forgets s. It releases the mutex.
func (a *Agent) endTransfer(s *rmppSender) {
	s.timer.Stop()
	delete(a.outgoing, transferOf(&s.head))
	a.mu.Unlock()
}

// abortTransfer forgets s and tells the receiver. It releases the mutex.
func (a *Agent) abortTransfer(s *rmppSender, reason uint8) {
	a.endTransfer(s)
	request := s.head
	request.Method ^= responseBit
	a.control(&request, rmppHeader{kind: rmppAbort, status: reason})
	a.log(slog.LevelWarn, "answer not delivered", &s.head, "error", rmppError("this side", reason))
}
