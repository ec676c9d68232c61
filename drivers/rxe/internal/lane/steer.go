package lane

import (
	"bytes"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

// maxStrays packets can be on their way to other lanes. More are lost.
const maxStrays = 4096

// steering takes the packets from a lane's socket. The kernel gives a whole batch to
// the socket of its first packet, so a peer that mixes QPs in one causes strays.
type steering Lane

// Receive implements wire.Receiver.
func (s *steering) Receive(p *wire.Packet) {
	l := (*Lane)(s)
	if slot := wire.Slot(p.QPN); slot == l.slot || l.siblings.At(slot) == nil {
		l.receive(p)
		return
	}
	if len(l.strays) < maxStrays {
		l.strays = append(l.strays, clone(p))
	}
	if !l.forwarding {
		l.forwarding = true
		l.spawn(l.forwardStrays)
	}
}

func clone(p *wire.Packet) *wire.Packet {
	kept := *p
	kept.Payload = bytes.Clone(p.Payload)
	return &kept
}

// forwardStrays runs in a goroutine of its own, since no lane's lock is taken under
// another's.
func (l *Lane) forwardStrays() {
	for more := true; more; {
		l.lock()
		strays := l.strays
		l.strays = nil
		more = len(strays) > 0
		l.forwarding = more
		l.mu.Unlock()
		for _, p := range strays {
			l.siblings.At(wire.Slot(p.QPN)).Deliver(p)
		}
	}
}

// Deliver takes a packet that has arrived on another socket than the lane's.
func (l *Lane) Deliver(p *wire.Packet) {
	l.lock()
	defer l.unlockWoken()
	if l.err == nil {
		l.receive(p)
	}
}

func (l *Lane) receive(p *wire.Packet) {
	if l.impairment != nil {
		l.receiveImpaired(p)
	} else {
		l.packets.Receive(p)
	}
}
