// Package udp carries RoCE v2 packets over an unprivileged UDP socket.
//
// On Linux it batches: packets of one size to one peer leave as one UDP_SEGMENT
// send, and arrive as one UDP_GRO buffer. An unconnected socket with the don't
// fragment flag numbers the IPv4 IDs of each send from 0, which is how the sender
// knows what the ICRC must cover.
package udp

import (
	"cmp"
	"net/netip"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

const (
	maxSegments     = 64    // in one send, on every kernel that has UDP_SEGMENT
	maxBatchLen     = 65507 // the longest UDP payload
	maxBatches      = 16
	defaultHopLimit = 64
	// Sending as soon as this much is ready keeps it in the cache, and lets the
	// receiver start.
	sendAt = 60 << 10
)

// Config describes a link.
type Config struct {
	Addr netip.AddrPort
	// Interface is the index of the network interface that has the address.
	Interface int
	// ReceiveBuffer is the size to ask for, as the kernel counts it.
	ReceiveBuffer int
	// Ready is called from another goroutine, once for each Arm, when there is
	// something to Poll.
	Ready func()
	// Tap, if set, is shown each packet that leaves or arrives.
	Tap func(e *wire.Envelope, packet []byte)
}

// Link is a socket and its buffers. Its owner serialises all calls.
type Link struct {
	config Config
	socket *socket
	closed bool // what is added goes nowhere: the descriptor may be another's by now

	out     []byte
	batches []batch
	sending wire.Flow
	offload bool

	packet    link.Packet
	receiving wire.Flow

	sendErrors, badICRC, malformed uint64
}

// batch is packets for one send: all of one size, but for a shorter last.
type batch struct {
	route       link.Route
	start, end  int
	size, count int
}

// datagram is what one receive returned: packets of one size, but for the last.
type datagram struct {
	data                   []byte
	size                   int
	from                   netip.AddrPort
	trafficClass, hopLimit uint8
}

// Open binds a socket.
func Open(config Config) (*Link, error) {
	s, err := openSocket(&config)
	if err != nil {
		return nil, err
	}
	l := &Link{config: config, socket: s, offload: s.canSegment()}
	if !config.Addr.Addr().IsMulticast() {
		l.out, l.batches = make([]byte, 0, sendAt+maxBatchLen+wire.MaxPacketLen), make([]batch, 0, maxBatches)
	}
	if config.Tap != nil {
		s.wantIPHeader()
	}
	l.packet.To = netip.AddrPortFrom(config.Addr.Addr().WithZone(""), config.Addr.Port())
	return l, nil
}

// Close closes the socket. The returned channel closes once no call of Ready is
// running; do not wait for it under a lock that Ready takes.
func (l *Link) Close() <-chan struct{} {
	l.closed = true
	return l.socket.close()
}

// ReceiveBuffer returns the size that the kernel granted.
func (l *Link) ReceiveBuffer() int { return l.socket.receiveBuffer }

// Arm asks for a call of Ready. Between that call and the next Arm, packets wake
// no thread.
func (l *Link) Arm() { l.socket.arm() }

// Disarm is for an owner who is going to poll for a while. A socket that is being
// watched costs each packet some time at both ends, even when it wakes nobody.
func (l *Link) Disarm() { l.socket.disarm() }

// WantIPHeader makes packets report their traffic class and hop limit, which
// costs a little for each.
func (l *Link) WantIPHeader() { l.socket.wantIPHeader() }

// AddCounters adds the link's counters to c.
func (l *Link) AddCounters(c driver.Counters) {
	c["tx_errors"] += l.sendErrors
	c["drop_bad_icrc"] += l.badICRC
	c["drop_malformed"] += l.malformed
	c["drop_socket_overflow"] += l.socket.drops()
}

// Send implements link.Link.
func (l *Link) Send(route *link.Route, h *wire.Header, payload []byte) {
	length := h.Len(len(payload)) + wire.ICRCLen
	if n := len(l.batches); n == 0 || !l.offload || !l.batches[n-1].takes(route, length) {
		if n == maxBatches || len(l.out) >= sendAt {
			l.Flush()
		}
		l.batches = append(l.batches, batch{route: *route, start: len(l.out), end: len(l.out), size: length})
		l.sending.Set(l.packet.To, route.To)
	}
	b := &l.batches[len(l.batches)-1]
	l.out = l.out[:b.end+length]
	packet, id := l.out[b.end:], uint16(b.count)
	b.end, b.count = b.end+length, b.count+1
	l.sending.Build(packet, h, payload, id)
	if l.config.Tap != nil {
		l.config.Tap(&wire.Envelope{From: l.packet.To, To: route.To, TrafficClass: route.TrafficClass, HopLimit: cmp.Or(route.HopLimit, defaultHopLimit), ID: id}, packet)
	}
}

func (b *batch) takes(route *link.Route, length int) bool {
	total := b.end - b.start
	return length <= b.size && total == b.count*b.size && b.count < maxSegments && total+length <= maxBatchLen && b.route == *route
}

// Flush sends what was added.
func (l *Link) Flush() {
	if len(l.batches) > 0 {
		l.flush()
	}
}

func (l *Link) flush() {
	for rest := l.batches; len(rest) > 0 && !l.closed; {
		n := l.socket.send(l.out, rest)
		if n == 0 {
			l.sendSingly(rest[:1])
			n = 1
		}
		rest = rest[n:]
	}
	l.out, l.batches = l.out[:0], l.batches[:0]
}

// sendSingly is for a batch that the kernel refused. If it takes the packets one
// by one, the route cannot segment, and batching is turned off.
func (l *Link) sendSingly(refused []batch) {
	b := &refused[0]
	count, end := b.count, b.end
	if count == 1 || !l.socket.refusedSegments() {
		l.sendErrors += uint64(count)
		return
	}
	l.sending.Set(l.packet.To, b.route.To)
	for b.count = 1; b.start < end; b.start = b.end {
		b.end = min(b.start+b.size, end)
		l.sending.Seal(l.out[b.start:b.end], 0)
		if l.socket.send(l.out, refused) == 1 {
			l.offload = false
		} else {
			l.sendErrors++
		}
	}
}

// Poll passes one batch of the packets that have arrived to r. It reports
// whether there were any.
func (l *Link) Poll(r link.Receiver) bool {
	datagrams := l.socket.receive()
	for i := range datagrams {
		d, p := &datagrams[i], &l.packet
		p.From, p.TrafficClass, p.HopLimit = d.from, d.trafficClass, d.hopLimit
		l.receiving.Set(p.From, p.To)
		if len(d.data) == 0 {
			l.malformed++
		}
		for data, guess := d.data, uint16(0); len(data) > 0; guess = p.ID + 1 {
			size := min(d.size, len(data))
			l.deliver(r, data[:size], guess)
			data = data[size:]
		}
	}
	return len(datagrams) > 0
}

func (l *Link) deliver(r link.Receiver, raw []byte, guess uint16) {
	if len(raw) < wire.BTHLen+wire.ICRCLen || len(raw) > wire.MaxPacketLen {
		l.malformed++
		return
	}
	p := &l.packet
	id, ok := l.receiving.Verify(raw, guess)
	p.ID = id
	if l.config.Tap != nil && p.From != p.To {
		l.config.Tap(&p.Envelope, raw)
	}
	if !ok {
		l.badICRC++
		return
	}
	var err error
	if p.Payload, err = p.Decode(raw[:len(raw)-wire.ICRCLen]); err != nil {
		l.malformed++
		return
	}
	r.Receive(p)
}
