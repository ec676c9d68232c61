package driver

import (
	"fmt"

	"github.com/verbena/verbena/internal/names"
)

// Protocol is a space of 65,536 ports.
type Protocol uint8

// The protocols. They only name the space: no TCP or UDP port is taken, except on iWARP.
const (
	ProtocolTCP  Protocol = 6   // connections
	ProtocolUDP  Protocol = 17  // lookups of datagram services
	ProtocolIB   Protocol = 63  // either, for QPs of any type, such as those of XRC (since 1.1)
	ProtocolIBAL Protocol = 252 // connections, in the space of Windows' IBAL
)

var protocolNames = map[Protocol]string{ProtocolTCP: "TCP", ProtocolUDP: "UDP", ProtocolIB: "IB", ProtocolIBAL: "IBAL"}

func (p Protocol) String() string { return names.Of(p, "Protocol", protocolNames) }

// ServiceID names a service in a request. For a service that has an IP port it
// is a prefix of 40 bits, the protocol and the port (Annex A11).
type ServiceID uint64

// ServicePrefix is the prefix of every service that has an IP port.
const ServicePrefix ServiceID = 0x0000000001000000

// The IDs of port 0 of each protocol.
const (
	ServiceBaseTCP  = ServicePrefix | ServiceID(ProtocolTCP)<<16
	ServiceBaseUDP  = ServicePrefix | ServiceID(ProtocolUDP)<<16
	ServiceBaseIBAL = ServicePrefix | ServiceID(ProtocolIBAL)<<16
)

// Service returns the ID of a port of the protocol.
func (p Protocol) Service(port uint16) ServiceID {
	return ServicePrefix | ServiceID(p)<<16 | ServiceID(port)
}

// IsIP reports whether the ID has ServicePrefix, and so a protocol and a port.
func (s ServiceID) IsIP() bool { return s&^0xffffff == ServicePrefix }

// Protocol returns the protocol of an ID that IsIP.
func (s ServiceID) Protocol() Protocol { return Protocol(s >> 16) }

// Port returns the port of an ID that IsIP.
func (s ServiceID) Port() uint16 { return uint16(s) }

func (s ServiceID) String() string {
	if s.IsIP() {
		return fmt.Sprintf("%v port %d", s.Protocol(), s.Port())
	}
	return fmt.Sprintf("0x%016x", uint64(s))
}
