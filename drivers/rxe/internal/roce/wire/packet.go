package wire

import "net/netip"

// Route says where a packet goes, and how.
type Route struct {
	To                     netip.AddrPort
	TrafficClass, HopLimit uint8
	// Flow chooses the UDP source port: it is the flow label, or NoLabel and a count,
	// or 0 for a datagram that has no label.
	Flow uint32
}

// NoLabel is the bit above those of a flow label.
const NoLabel = 1 << 20

// Bounce is news that a packet could not be delivered.
type Bounce struct {
	To netip.AddrPort
	// MTU is the longest IP packet that the path carries. If it is 0, the peer's host
	// has said that nothing has the port.
	MTU int
	// Packet is as much of the packet, from its BTH on, as is known. That is at least
	// the BTH, and is valid only during the call that it is passed to.
	Packet []byte
}

// Packet is a packet that has arrived. Its payload is valid only during the call
// that it is passed to.
type Packet struct {
	Header
	Envelope
	Payload []byte
}

// Receiver is given the packets that arrive.
type Receiver interface {
	Receive(p *Packet)
}

// The top bits of a userspace device's QP number are the slot of its lane, so that
// the kernel can steer each packet to that lane's socket.
const (
	SlotShift = 14
	Slots     = 1 << (24 - SlotShift)
)

// Slot returns the slot in a QP number.
func Slot(qpn uint32) int { return int(qpn>>SlotShift) % Slots }
