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
	"runtime/debug"
	"slices"

	"github.com/verbena/verbena/drivers/rxe/internal/dma"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

const (
	maxSegments     = 64    // in one send, on every kernel that has UDP_SEGMENT
	maxBatchLen     = 65507 // the longest UDP payload
	maxBatches      = 16    // in one system call
	defaultHopLimit = 64
	// Sending as soon as this much is ready keeps it in the cache, and lets the
	// receiver start.
	sendAt = 60 << 10
	// While the socket is full, this much more is kept for ACKs. The rest is lost.
	spare = 16 << 10
)

// Config describes a link.
type Config struct {
	Addr netip.AddrPort
	// Socket, if set, is a descriptor that is bound to Addr and does not block. It stays
	// the caller's. Other processes may hold it too, and read it if it is for slot 0.
	Socket *int
	// Interface is the index of the network interface that has the address.
	Interface int
	// ReceiveBuffer is the size to ask for, as the kernel counts it.
	ReceiveBuffer int
	// Ready is called from another goroutine, once for each Arm, when there is
	// something to Poll.
	Ready func()
	// Bounced, if set, is called from Poll for a packet that could not be delivered.
	Bounced func(b *wire.Bounce)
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
	blocked bool // the batches wait for room in the socket

	packet    wire.Packet
	receiving wire.Flow

	sendErrors, badICRC, malformed uint64
}

// batch is packets for one send: all of one size, but for a shorter last. The peer's
// kernel gives a whole batch to one socket, so all are for one slot.
type batch struct {
	route       wire.Route
	slot        int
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

// Open returns a link on config.Socket, or else on a socket that it binds.
func Open(config Config) (*Link, error) {
	s, err := openSocket(&config)
	if err != nil {
		return nil, err
	}
	l := &Link{config: config, socket: s, offload: s.canSegment()}
	if !config.Addr.Addr().IsMulticast() {
		l.out = make([]byte, 0, sendAt+maxBatchLen+spare)
		l.batches = make([]batch, 0, maxBatches)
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

// Arm asks for a call of Ready, when there is something to Poll or a blocked link
// can be flushed. Between that call and the next Arm, packets wake no thread.
func (l *Link) Arm() { l.socket.arm(l.blocked) }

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

// Send implements roce.Link.
func (l *Link) Send(route *wire.Route, h *wire.Header, payload []byte) bool {
	length, slot := h.Len(len(payload))+wire.ICRCLen, wire.Slot(h.QPN)
	n := len(l.batches)
	joins := n > 0 && l.offload && l.batches[n-1].takes(route, slot, length)
	if !joins && (n >= maxBatches || len(l.out) >= sendAt) {
		l.Flush()
	}
	start := len(l.out)
	if length > cap(l.out)-start {
		l.sendErrors++
		return true
	}
	var id uint16
	if joins {
		id = uint16(l.batches[n-1].count)
	}
	packet := l.out[start : start+length]
	l.sending.Set(l.packet.To, route.To)
	if !l.build(packet, h, payload, id) {
		return false
	}
	if !joins {
		l.batches = append(l.batches, batch{route: *route, slot: slot, start: start, size: length})
	}
	l.out = l.out[:start+length]
	b := &l.batches[len(l.batches)-1]
	b.end = len(l.out)
	b.count++
	if l.config.Tap != nil {
		l.config.Tap(&wire.Envelope{From: l.packet.To, To: route.To, TrafficClass: route.TrafficClass, HopLimit: cmp.Or(route.HopLimit, defaultHopLimit), ID: id}, packet)
	}
	return true
}

// build reports false if reading the payload faults.
func (l *Link) build(packet []byte, h *wire.Header, payload []byte, id uint16) (ok bool) {
	defer dma.Recover(debug.SetPanicOnFault(true))
	l.sending.Build(packet, h, payload, id)
	return true
}

func (b *batch) takes(route *wire.Route, slot, length int) bool {
	total := b.end - b.start
	return length <= b.size && total == b.count*b.size && b.count < maxSegments && total+length <= maxBatchLen &&
		b.slot == slot && b.route == *route
}

// Blocked implements roce.Link.
func (l *Link) Blocked() bool { return l.blocked }

// Flush sends what was added. It never waits: what the socket has no room for stays
// for the next call.
func (l *Link) Flush() {
	if len(l.batches) > 0 {
		l.flush()
	}
}

func (l *Link) flush() {
	for rest := l.batches; len(rest) > 0 && !l.closed; {
		n := l.socket.send(l.out, rest[:min(len(rest), maxBatches)])
		if n == 0 && l.socket.full() {
			l.keep(len(rest))
			return
		}
		if n == 0 {
			l.sendSingly(rest[:1])
			n = 1
		}
		rest = rest[n:]
	}
	l.out = l.out[:0]
	l.batches = l.batches[:0]
	l.blocked = false
}

// keep drops all batches but the last n.
func (l *Link) keep(n int) {
	l.batches = slices.Delete(l.batches, 0, len(l.batches)-n)
	sent := l.batches[0].start
	l.out = l.out[:copy(l.out, l.out[sent:])]
	for i := range l.batches {
		l.batches[i].start -= sent
		l.batches[i].end -= sent
	}
	l.blocked = true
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
func (l *Link) Poll(r wire.Receiver) bool {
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

func (l *Link) deliver(r wire.Receiver, raw []byte, guess uint16) {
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
	p.Payload, err = p.Decode(raw[:len(raw)-wire.ICRCLen])
	if err != nil {
		l.malformed++
		return
	}
	r.Receive(p)
}
