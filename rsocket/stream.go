package rsocket

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/verbena/verbena/verbs"
)

const (
	// Queues have room for this many data messages, and for control messages besides.
	dataDepth    = 256
	controlDepth = 8
	// maxWrite lets the peer start reading while the rest of a buffer is on its way.
	maxWrite = 64 << 10
)

// The ID of a request: a kind, and for data how much of the send buffer it holds.
const (
	idReceive = 1 << 63
	idControl = 1 << 62
)

// stream is the protocol on one QP. It never waits, and is not safe for
// concurrent use.
type stream struct {
	qp       *verbs.QP
	peer     hello
	size     int // of each ring
	depth    int // data messages in each queue
	inline   int
	wcs      [32]verbs.WC
	receives []verbs.RecvWR

	// The way in. The counts are of bytes, and never wrap.
	in                      *verbs.MR // the ring, then our slots
	read, arrived, granted  uint64
	messages, creditedAt    uint16
	nextSlot, nextPeersSlot uint64

	// The way out.
	out             *verbs.MR // the ring, then the two grants that we send
	head, held      int       // where the ring is free, and how much of it is not
	grants          []verbs.RemoteBuffer
	sent, limit     uint16
	data, controls  int      // requests in flight
	pendingControls []uint32 // that wait for room in the queue

	peerShut, peerClosed bool
}

// qpMaker is a cm.Route or a cm.Request.
type qpMaker interface {
	Context() *verbs.Context
	CreateQP(verbs.QPConfig) (*verbs.QP, error)
}

// newStream makes the QP and the rings, which close with maker. The CQ does
// not, and is returned even beside an error.
func newStream(maker qpMaker, size int) (s *stream, cq *verbs.CQ, err error) {
	device, err := maker.Context().QueryDevice()
	if err != nil {
		return nil, nil, err
	}
	s = &stream{size: size, depth: max(2, min(dataDepth, device.MaxQPDepth-controlDepth)), grants: make([]verbs.RemoteBuffer, 0, slotCount)}
	depth := s.depth + controlDepth
	if cq, err = maker.Context().CreateCQ(verbs.CQConfig{Depth: 2 * depth}); err != nil {
		return nil, nil, err
	}
	s.qp, err = maker.CreateQP(verbs.QPConfig{SendCQ: cq, SendDepth: depth, RecvDepth: depth, SendSGE: 1, RecvSGE: 1, Access: new(verbs.RemoteWrite)})
	if err != nil {
		return nil, cq, err
	}
	if s.in, err = s.qp.PD().Alloc(size+slotCount*slotLen, verbs.LocalWrite|verbs.RemoteWrite); err != nil {
		return nil, cq, err
	}
	if s.out, err = s.qp.PD().Alloc(size+slotCount*slotLen, 0); err != nil {
		return nil, cq, err
	}
	s.inline, s.granted = s.qp.Cap().Inline, uint64(size/2)
	s.receives = slices.Repeat([]verbs.RecvWR{{ID: idReceive}}, len(s.wcs))
	for n := depth; n > 0 && err == nil; n -= len(s.receives) {
		_, err = s.qp.PostRecv(s.receives[:min(n, len(s.receives))]...)
	}
	return s, cq, err
}

func (s *stream) half(i int) verbs.RemoteBuffer { return s.in.Remote().Slice(i*s.size/2, s.size/2) }

func (s *stream) hello() []byte {
	slots := s.in.Remote().Slice(s.size, slotCount)
	return hello{order: binary.LittleEndian, credits: uint16(s.depth), slots: slots, first: s.half(0)}.encode()
}

// start takes the peer's hello, once the QP is connected.
func (s *stream) start(peer hello) error {
	s.peer, s.limit, s.grants = peer, peer.credits, append(s.grants, peer.first)
	s.nextSlot, s.nextPeersSlot = 1, 1
	for i := range slotCount {
		putSlot(s.out.Bytes()[s.size+i*slotLen:], peer.order, s.half(i))
	}
	return s.sendControls()
}

// poll handles all completions, and reports whether there were any. What came
// before an error is kept.
func (s *stream) poll() (progress bool, failure error) {
	for {
		n, err := s.qp.SendCQ().Poll(s.wcs[:])
		if err != nil {
			return progress, err
		}
		received := 0
		for i := range s.wcs[:n] {
			switch wc := &s.wcs[i]; {
			case wc.Status != verbs.StatusSuccess:
				failure = wc.Status
			case wc.ID == idReceive:
				received++
				if err := s.receive(wc); err != nil {
					return true, err
				}
			case wc.ID == idControl:
				s.controls--
			default:
				s.data, s.held = s.data-1, s.held-int(wc.ID)
			}
		}
		progress = progress || n > 0
		if received > 0 && failure == nil {
			_, failure = s.qp.PostRecv(s.receives[:received]...)
		}
		if n < len(s.wcs) {
			break
		}
	}
	if progress && failure == nil {
		failure = s.sendControls()
	}
	return progress, failure
}

// receive handles a message. Nothing in it is trusted.
func (s *stream) receive(wc *verbs.WC) error {
	op, value := wc.Imm>>opShift, wc.Imm&valueMask
	switch {
	case wc.Op != verbs.WCRecvWriteImm:
		return fmt.Errorf("%w: a send, where only RDMA writes are expected", ErrProtocol)
	case op == opData:
		if uint64(value) > s.granted-s.arrived || s.peerShut {
			return fmt.Errorf("%w: %d bytes of data that the peer had no room or right to send", ErrProtocol, value)
		}
		s.arrived += uint64(value)
		s.messages++
	case op == opCredits:
		s.limit = uint16(value)
		if wc.Len != 0 {
			return s.takeGrant()
		}
	case op == opControl:
		s.peerClosed = s.peerClosed || value == controlDisconnect
		s.peerShut = s.peerShut || s.peerClosed || value == controlShutdown
	case op != opIOMap:
		return fmt.Errorf("%w: unknown operation %d", ErrProtocol, op)
	}
	return nil
}

func (s *stream) takeGrant() error {
	grant := slot(s.in.Bytes()[uint64(s.size)+s.nextSlot*slotLen:], binary.LittleEndian)
	if grant.Length == 0 || len(s.grants) == slotCount {
		return fmt.Errorf("%w: a grant of %d bytes, with %d of %d slots in use", ErrProtocol, grant.Length, len(s.grants), slotCount)
	}
	s.grants, s.nextSlot = append(s.grants, grant), (s.nextSlot+1)%slotCount
	return nil
}

// sendControls sends what is due, as far as the queue has room.
func (s *stream) sendControls() error {
	half := uint64(s.size / 2)
	for s.controls < controlDepth {
		wr := verbs.SendWR{ID: idControl, Op: verbs.OpWriteImm, Imm: opCredits<<opShift | uint32(s.messages+uint16(s.depth))}
		var sgl [1]verbs.SGE
		switch {
		case len(s.pendingControls) > 0:
			wr.Imm, s.pendingControls = opControl<<opShift|s.pendingControls[0], s.pendingControls[1:]
		case s.peerShut:
			return nil
		case s.granted-s.read <= half:
			sgl[0] = s.out.Slice(s.size+int(s.granted/half%2)*slotLen, slotLen)
			wr.SGL, wr.Remote = sgl[:], verbs.RemoteBuffer{Addr: s.peer.slots.Addr + s.nextPeersSlot*slotLen, RKey: s.peer.slots.RKey}
			s.granted, s.nextPeersSlot, s.creditedAt = s.granted+half, (s.nextPeersSlot+1)%s.peer.slots.Length, s.messages
		case int(s.messages-s.creditedAt) >= s.depth/2:
			s.creditedAt = s.messages
		default:
			return nil
		}
		if _, err := s.qp.PostSend(wr); err != nil {
			return err
		}
		s.controls++
	}
	return nil
}

// control sends a control message after all data that was written.
func (s *stream) control(value uint32) error {
	s.pendingControls = append(s.pendingControls, value)
	return s.sendControls()
}

// probe makes an idle QP ask for an ACK, with a write of nothing that the peer's
// program does not see.
func (s *stream) probe() error {
	if !s.idle() {
		return nil
	}
	s.controls++
	_, err := s.qp.PostSend(verbs.SendWR{ID: idControl, Op: verbs.OpWrite})
	return err
}

func (s *stream) idle() bool { return s.data+s.controls+len(s.pendingControls) == 0 }

func (s *stream) readable() bool { return s.read < s.arrived }

// take copies out what has arrived.
func (s *stream) take(p []byte) int {
	ring, at := s.in.Bytes()[:s.size], int(s.read%uint64(s.size))
	p = p[:min(uint64(len(p)), s.arrived-s.read)]
	copy(p[copy(p, ring[at:]):], ring)
	s.read += uint64(len(p))
	return len(p)
}

func (s *stream) writable() bool {
	return len(s.grants) > 0 && s.sent != s.limit && s.data < s.depth && s.held < s.size
}

// put sends a part of p, which is not empty, on a stream that is writable.
func (s *stream) put(p []byte) (int, error) {
	grant := &s.grants[0]
	n := int(min(uint64(min(len(p), maxWrite)), grant.Length))
	wr := verbs.SendWR{Op: verbs.OpWriteImm, Remote: *grant}
	var sgl [1]verbs.SGE
	if n <= s.inline {
		wr.Inline = p[:n]
	} else {
		n = copy(s.out.Bytes()[s.head:min(s.size, s.head+s.size-s.held)], p[:n])
		sgl[0] = s.out.Slice(s.head, n)
		wr.ID, wr.SGL = uint64(n), sgl[:]
	}
	wr.Imm = opData<<opShift | uint32(n)
	if _, err := s.qp.PostSend(wr); err != nil {
		return 0, err
	}
	s.head, s.held = (s.head+int(wr.ID))%s.size, s.held+int(wr.ID)
	s.sent++
	s.data++
	if grant.Addr, grant.Length = grant.Addr+uint64(n), grant.Length-uint64(n); grant.Length == 0 {
		s.grants = slices.Delete(s.grants, 0, 1)
	}
	return n, nil
}
