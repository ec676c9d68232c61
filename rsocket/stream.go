package rsocket

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/verbena/verbena/verbs"
)

const (
	// The send queue has room for dataDepth data messages, and for control messages
	// besides.
	dataDepth    = 120
	controlDepth = 8
	// The receive queue has room for a message for each credit, for the peer's control
	// messages, and for the receives that wait to be posted again as a batch.
	maxCredits  = 240
	repostBatch = 8
	spareRecvs  = controlDepth + repostBatch
	// maxWrite lets the peer start reading while the rest of a buffer is on its way.
	maxWrite  = 64 << 10
	pollBatch = 16
)

const (
	// idReceive is the ID of every receive. That of a signaled send is a [load].
	idReceive = 1 << 63
	// idData is set in the ID of every send that carries data.
	idData = 1 << 62
)

// receives is only read, so all streams share it. A write with immediate data
// needs no memory in its receive.
var receives = slices.Repeat([]verbs.RecvWR{{ID: idReceive}}, pollBatch)

// load is what some requests hold of the send queue and of the send buffer.
type load struct{ data, controls, bytes int }

func (l load) id() uint64 { return uint64(l.bytes)<<32 | uint64(l.data)<<16 | uint64(l.controls) }

func loadOf(id uint64) load {
	return load{bytes: int(id &^ idData >> 32), data: int(uint16(id >> 16)), controls: int(uint16(id))}
}

func (l load) plus(m load) load {
	return load{l.data + m.data, l.controls + m.controls, l.bytes + m.bytes}
}

func (l load) minus(m load) load {
	return load{l.data - m.data, l.controls - m.controls, l.bytes - m.bytes}
}

// stream is the protocol on one QP. It never waits, and is not safe for
// concurrent use.
type stream struct {
	memory memory
	cq     *verbs.CQ
	qp     *verbs.QP
	peer   hello
	inline int
	wcs    [pollBatch]verbs.WC
	iwarp  *iwarp // nil on other devices

	// The way in.
	in                      inbox
	credits                 int // data messages that the peer may have on their way
	unposted                int // receives that were used, and not yet replaced
	messages, creditedAt    uint16
	nextSlot, nextPeersSlot uint64

	// The way out.
	out             outbox
	depth           int // data messages in the send queue
	grants          []verbs.RemoteBuffer
	peerSize        uint64 // of its receive buffer, to judge by its last grant
	sent, limit     uint16
	reserve         uint16   // credits that are left to control messages
	pendingControls []uint32 // that wait for room in the queue

	// A completion costs an ACK, and wakes a sleeping reader. So most requests are
	// unsignaled, and the next signaled one completes for them.
	inFlight load // all that is not known to be complete
	tail     load // the part of it after the last signaled request
	signaled int  // completions to come
	quiet    bool // no data was sent since the last call of rest
	// window is for confirmTail, which makes it if the device is fit for that.
	window     *verbs.MW
	canBind    bool
	dataFailed bool // a request with data has completed with an error

	closing              bool // the peer is being told of the end, and needs no credits
	peerShut, peerClosed bool
}

// newStream makes a QP in state INIT, with its receives posted. size is
// Config.BufferSize.
func newStream(hca *verbs.Context, size int) (*stream, error) {
	attr, err := hca.QueryDevice()
	if err != nil {
		return nil, err
	}
	s := &stream{
		credits: max(2, min(maxCredits, attr.MaxQPDepth-spareRecvs)),
		depth:   max(2, min(dataDepth, attr.MaxQPDepth-controlDepth)),
		grants:  make([]verbs.RemoteBuffer, 0, slotCount),
		quiet:   true,
		canBind: attr.Features&verbs.FeatureProbes != 0 && attr.Caps&verbs.DeviceMemoryWindow != 0,
	}
	if attr.Features&verbs.FeatureIWARP != 0 {
		s.iwarp = new(iwarp)
		s.depth = max(2, min(dataDepth, attr.MaxQPDepth/2-controlDepth-1))
	}
	s.memory, err = takeMemory(hca, size)
	if err != nil {
		return nil, err
	}
	s.in = inbox{memory: &s.memory}
	s.out = newOutbox(&s.memory)
	if err := s.createQueues(hca); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *stream) createQueues(hca *verbs.Context) (err error) {
	config := verbs.QPConfig{
		SendDepth: s.depth + controlDepth, RecvDepth: s.credits + spareRecvs,
		SendSGE: 1, RecvSGE: 1, Access: new(verbs.RemoteWrite),
	}
	if s.iwarp != nil {
		config.SendDepth = 2*config.SendDepth + 1 // two requests for a message, and the last read
		*config.Access |= verbs.RemoteRead
		s.iwarp.messages, err = s.memory.pd.Alloc(config.RecvDepth*messageLen, verbs.LocalWrite)
		if err != nil {
			return err
		}
	}
	s.cq, err = hca.CreateCQ(verbs.CQConfig{Depth: config.SendDepth + config.RecvDepth})
	if err != nil {
		return err
	}
	config.SendCQ = s.cq
	s.qp, err = s.memory.pd.CreateQP(config)
	if err != nil {
		return err
	}
	s.inline = s.qp.Cap().Inline
	if s.iwarp != nil && s.inline < messageLen {
		return fmt.Errorf("on iWARP rsocket needs %d bytes of inline data, and the device has %d: %w", messageLen, s.inline, errors.ErrUnsupported)
	}
	s.unposted = config.RecvDepth
	return s.postReceives()
}

// close frees the stream. The QP goes first, since it is the peer's way to the buffers.
func (s *stream) close() error {
	var errs []error
	if s.qp != nil {
		errs = append(errs, s.qp.Close())
	}
	if s.window != nil {
		errs = append(errs, s.window.Close())
	}
	if s.iwarp != nil && s.iwarp.messages != nil {
		errs = append(errs, s.iwarp.messages.Close())
	}
	if s.cq != nil {
		errs = append(errs, s.cq.Close())
	}
	err := errors.Join(append(errs, s.in.close(), s.out.close())...)
	return errors.Join(err, s.memory.giveBack(err == nil))
}

func (s *stream) postReceives() error {
	if s.iwarp != nil {
		return s.iwarp.postReceives(s)
	}
	for s.unposted > 0 {
		n, err := s.qp.PostRecv(receives[:min(s.unposted, len(receives))]...)
		if err != nil {
			return err
		}
		s.unposted -= n
	}
	return nil
}

// hello makes the first grant. It is called once.
func (s *stream) hello() []byte {
	first, _ := s.in.grant() // only freeing a segment can fail, and there is none yet
	slots := s.memory.in.Remote().Slice(0, slotCount)
	return hello{order: binary.LittleEndian, credits: uint16(s.credits), readable: s.iwarp != nil, slots: slots, first: first}.encode()
}

// start takes the peer's hello, once the QP is connected.
func (s *stream) start(peer hello) error {
	s.peer = peer
	s.limit = peer.credits
	if s.iwarp != nil {
		// A C peer posts no more receives than it gives credits, and no send is repeated.
		s.reserve = min(controlDepth, peer.credits/4)
	}
	s.addGrant(peer.first)
	s.nextSlot, s.nextPeersSlot = 1, 1
	return s.sendControls()
}

// poll handles all completions, and reports whether there were any. What came
// before an error is kept.
func (s *stream) poll() (progress bool, failure error) {
	for n := len(s.wcs); n == len(s.wcs); {
		var err error
		n, err = s.cq.Poll(s.wcs[:])
		if n == 0 {
			failure = cmp.Or(err, failure)
			break
		}
		progress = true
		for i := range n {
			switch wc := &s.wcs[i]; {
			case wc.Status != verbs.StatusSuccess:
				failure = wc.Status
				s.noteFailure(wc)
			case wc.ID == idReceive:
				s.unposted++
				err = s.receive(wc)
			default:
				err = s.complete(loadOf(wc.ID))
			}
			if err != nil {
				return true, err
			}
		}
	}
	if !progress || failure != nil {
		return progress, failure
	}
	if s.unposted >= repostBatch {
		if err := s.postReceives(); err != nil {
			return true, err
		}
	}
	return true, s.sendControls()
}

func (s *stream) noteFailure(wc *verbs.WC) {
	if wc.Status != verbs.StatusSuccess && wc.ID&idData != 0 {
		s.dataFailed = true
	}
}

func (s *stream) complete(done load) error {
	s.signaled--
	s.inFlight = s.inFlight.minus(done)
	return s.out.release(done.bytes)
}

// receive handles a message. Nothing in it is trusted.
func (s *stream) receive(wc *verbs.WC) error {
	if s.iwarp != nil {
		if err := s.iwarp.translate(s, wc); err != nil {
			return err
		}
	}
	op, value := wc.Imm>>opShift, wc.Imm&valueMask
	switch {
	case wc.Op != verbs.WCRecvWriteImm:
		return fmt.Errorf("%w: a send, where only RDMA writes are expected", ErrProtocol)
	case op == opData:
		if uint64(value) > s.in.room() || s.peerShut {
			return fmt.Errorf("%w: %d bytes of data that the peer had no room or right to send", ErrProtocol, value)
		}
		s.in.arrived += uint64(value)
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

// nextGrant returns what is in the slot that the peer fills next.
func (s *stream) nextGrant() verbs.RemoteBuffer {
	return slot(s.memory.in.Bytes()[s.nextSlot*slotLen:], binary.LittleEndian)
}

func (s *stream) takeGrant() error {
	grant := s.nextGrant()
	clear(s.memory.in.Bytes()[s.nextSlot*slotLen:][:slotLen])
	if grant.Length == 0 || len(s.grants) == slotCount {
		return fmt.Errorf("%w: a grant of %d bytes, with %d of %d slots in use", ErrProtocol, grant.Length, len(s.grants), slotCount)
	}
	s.addGrant(grant)
	s.nextSlot = (s.nextSlot + 1) % slotCount
	return nil
}

func (s *stream) addGrant(grant verbs.RemoteBuffer) {
	s.grants = append(s.grants, grant)
	s.peerSize = slotCount * grant.Length
}
