package wire

import "net/netip"

const (
	ipv4Len, ipv6Len, udpLen = 20, 40, 8

	protocolUDP  = 17
	dontFragment = 0x4000
)

// Envelope is what the IP and UDP headers of a packet say.
type Envelope struct {
	From, To               netip.AddrPort
	TrafficClass, HopLimit uint8
	Ident                         // IPv4 only
	FlowLabel              uint32 // IPv6 only
}

// AppendIP appends the IP header of a datagram whose UDP payload has size bytes.
func (e *Envelope) AppendIP(b []byte, size int) []byte {
	from, to := e.From.Addr().As16(), e.To.Addr().As16()
	if !e.From.Addr().Is4() {
		b = be.AppendUint32(b, 6<<28|uint32(e.TrafficClass)<<20|e.FlowLabel)
		b = append(be.AppendUint16(b, uint16(udpLen+size)), protocolUDP, e.HopLimit)
		return append(append(b, from[:]...), to[:]...)
	}
	flags := uint16(dontFragment)
	if e.MayFragment {
		flags = 0
	}
	b = be.AppendUint16(append(b, 0x45, e.TrafficClass), uint16(ipv4Len+udpLen+size))
	b = append(be.AppendUint16(be.AppendUint16(b, e.ID), flags), e.HopLimit, protocolUDP, 0, 0)
	b = append(append(b, from[12:]...), to[12:]...)
	header := b[len(b)-ipv4Len:]
	be.PutUint16(header[10:], checksum(0, header))
	return b
}

// AppendDatagram appends the IP and UDP headers, and the packet.
func (e *Envelope) AppendDatagram(b, packet []byte) []byte {
	b = e.AppendIP(b, len(packet))
	start, length := len(b), uint16(udpLen+len(packet))
	b = be.AppendUint16(be.AppendUint16(be.AppendUint16(b, e.From.Port()), e.To.Port()), length)
	b = append(append(b, 0, 0), packet...)
	if !e.From.Addr().Is4() {
		// IPv6 requires the checksum. Its addresses lie just before the UDP header.
		sum := checksum(protocolUDP+uint32(length), b[start-32:])
		if sum == 0 {
			sum = 0xffff
		}
		be.PutUint16(b[start+6:], sum)
	}
	return b
}

func checksum(sum uint32, b []byte) uint16 {
	for i, octet := range b {
		sum += uint32(octet) << (8 * (1 - i%2))
	}
	for sum>>16 != 0 {
		sum = sum&0xffff + sum>>16
	}
	return ^uint16(sum)
}
