package wire

import "net/netip"

// Route says where a packet goes, and how.
type Route struct {
	To                     netip.AddrPort
	TrafficClass, HopLimit uint8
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
	SlotShift = 19
	Slots     = 1 << (24 - SlotShift)
)

// Slot returns the slot in a QP number.
func Slot(qpn uint32) int { return int(qpn>>SlotShift) % Slots }
