package rsocket

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/verbena/verbena/verbs"
)

// iWARP has no immediate data. As in the C rsocket, a message is a send of those four
// bytes, after a write if it has a payload. A C peer keeps them in its own byte order.
const messageLen = 4

// grantMark is set in a message of credits that follows a grant, if the peer has
// flagReadable. Otherwise only the slot can tell, and it may be half written.
const grantMark = 1 << 28

// firstMessageWait is how long the side that accepted holds back for a peer that does
// not send first. By then the peer has surely had the reply.
const firstMessageWait = 500 * time.Millisecond

// iwarp is what a stream needs besides on such a device.
type iwarp struct {
	// messages has a place for each receive. They are posted and complete in turn.
	messages         *verbs.MR
	posted, received int
	// unconfirmed says that data was written that a read has yet to confirm. Other
	// requests complete when TCP has taken them. A C peer allows no read.
	unconfirmed bool
}

func (w *iwarp) place(n int) (offset int) { return n * messageLen % len(w.messages.Bytes()) }

// postReceives posts the receives that the stream owes.
func (w *iwarp) postReceives(s *stream) error {
	for ; s.unposted > 0; s.unposted-- {
		sgl := [1]verbs.SGE{w.messages.Slice(w.place(w.posted), messageLen)}
		if _, err := s.qp.PostRecv(verbs.RecvWR{ID: idReceive, SGL: sgl[:]}); err != nil {
			return err
		}
		w.posted = w.place(w.posted+1) / messageLen
	}
	return nil
}

// post sends a write with immediate data as iWARP can.
func (w *iwarp) post(s *stream, wr *verbs.SendWR) error {
	imm := wr.Imm
	if s.peer.readable && imm>>opShift == opCredits && len(wr.SGL) > 0 {
		imm |= grantMark
	}
	var message [messageLen]byte
	if s.peer.order == binary.BigEndian {
		binary.BigEndian.PutUint32(message[:], imm)
	} else {
		binary.LittleEndian.PutUint32(message[:], imm)
	}
	send := verbs.SendWR{ID: wr.ID, Op: verbs.OpSend, Flags: wr.Flags, Inline: message[:]}
	if len(wr.SGL)+len(wr.Inline) == 0 {
		// The peer must not learn of the end, and close, before it has answered a read.
		send.Flags |= verbs.Fence
		_, err := s.qp.PostSend(send)
		return err
	}
	write := *wr
	write.Op = verbs.OpWrite
	write.Flags = verbs.Unsignaled
	w.unconfirmed = w.unconfirmed || s.peer.readable && wr.ID&idData != 0
	_, err := s.qp.PostSend(write, send)
	return err
}

// translate turns the completion of a receive into that of a write with immediate data.
func (w *iwarp) translate(s *stream, wc *verbs.WC) error {
	if wc.Len != messageLen {
		return fmt.Errorf("%w: a message of %d bytes", ErrProtocol, wc.Len)
	}
	wc.Op = verbs.WCRecvWriteImm
	wc.Imm = s.peer.order.Uint32(w.messages.Bytes()[w.place(w.received):])
	w.received = w.place(w.received+1) / messageLen
	granted := wc.Imm&grantMark != 0
	if !s.peer.readable {
		granted = s.nextGrant().Length != 0
	}
	wc.Len = 0
	if granted {
		wc.Len = slotLen
	}
	return nil
}

// confirm posts a read, which counts as data until the peer has answered. It has one
// byte, since Soft-iWARP may fail a read of none.
func (w *iwarp) confirm(s *stream) error {
	if !w.unconfirmed {
		return nil
	}
	w.unconfirmed = false
	sink := s.memory.in.Slice(slotCount*slotLen, 1) // in the header, after the slots
	return s.post(&verbs.SendWR{Op: verbs.OpRead, SGL: []verbs.SGE{sink}, Remote: s.peer.slots}, load{data: 1}, true)
}

// awaitPeer waits for the first message of the side that dialled, which must come
// before ours. The CQ was armed before the request was accepted.
func (s *stream) awaitPeer(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, firstMessageWait)
	defer cancel()
	_ = s.cq.WaitNotification(ctx) // a failure shows again at the first poll
}
