package driver

import (
	"fmt"
	"net/netip"

	"github.com/verbena/verbena/internal/names"
)

// GID is the global address of a port. On RoCE it is an IPv6 address, or an
// IPv4 address mapped into IPv6.
type GID [16]byte

// GIDFromAddr returns the GID of an IP address.
func GIDFromAddr(addr netip.Addr) GID { return addr.As16() }

// Addr returns the GID as an IP address, which is IPv4 if the GID is mapped.
func (g GID) Addr() netip.Addr { return netip.AddrFrom16(g).Unmap() }

// IsZero reports whether the GID is unset.
func (g GID) IsZero() bool { return g == GID{} }

// String returns the GID in the form of an IPv6 address.
func (g GID) String() string { return netip.AddrFrom16(g).String() }

// MarshalText encodes the GID as String does.
func (g GID) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalText reads an IPv6 or IPv4 address.
func (g *GID) UnmarshalText(text []byte) error {
	addr, err := netip.ParseAddr(string(text))
	if err != nil {
		return fmt.Errorf("%w: GID: %w", ErrInvalid, err)
	}
	*g = GIDFromAddr(addr)
	return nil
}

// GIDType says which protocol a GID is used with.
type GIDType uint8

// The types of GID.
const (
	GIDInfiniBand GIDType = 0
	GIDRoCEv1     GIDType = 1
	GIDRoCEv2     GIDType = 2
)

var gidTypeNames = map[GIDType]string{GIDInfiniBand: "InfiniBand", GIDRoCEv1: "RoCE v1", GIDRoCEv2: "RoCE v2"}

func (t GIDType) String() string { return names.Of(t, "GIDType", gidTypeNames) }

// GIDEntry is one entry of a port's GID table.
type GIDEntry struct {
	_      struct{}
	Index  int
	GID    GID
	Type   GIDType
	Netdev string // the network interface, if there is one
}

// AHAttr is the path to a remote port.
type AHAttr struct {
	_    struct{}
	Port uint8 // the local port

	// GID is the remote port's. Packets have a global route header, and the
	// next four fields count, exactly when it is set. Ethernet requires it.
	GID          GID
	GIDIndex     int // which local GID is the source
	HopLimit     uint8
	TrafficClass uint8 // on RoCE v2, the IP type of service
	FlowLabel    uint32
	// UDPPort is the remote RoCE v2 port; 0 means 4791. A device that can send
	// only to 4791 refuses any other.
	UDPPort uint16

	LID          uint16 // the remote port's, on InfiniBand
	ServiceLevel uint8
	PathBits     uint8
	StaticRate   uint8 // as the specification encodes it; 0 is the port's rate
}

// GRHLen is the number of bytes that a UD receive buffer sets aside, before the
// payload, for the global route header. Over IPv4 the last 20 hold the IP header.
const GRHLen = 40

// MulticastQPN is the destination QP number of a multicast send.
const MulticastQPN = 0xffffff
