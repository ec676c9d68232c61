package udp

import (
	"net/netip"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
)

// datagram is what one receive returned: packets of one size, but for the last.
type datagram struct {
	data                   []byte
	size                   int
	from                   netip.AddrPort
	trafficClass, hopLimit uint8
	flowLabel              uint32
}

// Poll passes one batch of the packets that have arrived to r, and then any bounces to
// Config.Bounced. It reports whether there were any of either.
func (l *Link) Poll(r wire.Receiver) bool {
	datagrams := l.socket.receive()
	for i := range datagrams {
		l.unpack(r, &datagrams[i])
	}
	busy := len(datagrams) > 0
	if len(l.screen.held) > 0 && l.screen.expire(r) {
		busy = true
	}
	return l.socket.reportBounces(busy) || busy
}

// Hurry has the next Poll decide on the packets that are held, for a QP that is ending.
func (l *Link) Hurry() { l.screen.hurry() }

func (l *Link) unpack(r wire.Receiver, d *datagram) {
	p := &l.packet
	p.From = d.from
	p.TrafficClass, p.HopLimit = d.trafficClass, d.hopLimit
	p.FlowLabel = d.flowLabel
	l.receiving.Set(p.From, p.To)
	if len(d.data) == 0 {
		l.malformed++
	}
	for data, guess := d.data, l.screen.turnTo(p.From); len(data) > 0; guess = p.ID + 1 {
		size := min(d.size, len(data))
		l.deliver(r, data[:size], guess)
		data = data[size:]
	}
}

func (l *Link) deliver(r wire.Receiver, raw []byte, guess uint16) {
	if len(raw) < wire.BTHLen+wire.ICRCLen || len(raw) > wire.MaxPacketLen {
		l.malformed++
		return
	}
	p := &l.packet
	var ok bool
	p.Ident, ok = l.receiving.Verify(raw, guess)
	if l.config.Tap != nil {
		l.config.Tap(&p.Envelope, raw, false)
	}
	if !ok {
		l.badICRC++
		l.screen.noteDamage()
		return
	}
	var err error
	p.Payload, err = p.Decode(raw[:len(raw)-wire.ICRCLen])
	switch {
	case err != nil:
		l.malformed++
	case p.From.Addr().Is4():
		l.screen.pass(r, p)
	default:
		r.Receive(p)
	}
}
