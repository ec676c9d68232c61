package driver

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/verbena/verbena/internal/names"
)

// IPHeader is the private data of a request that names its ends by IP address
// (Annex A11): one 32-bit word, the two addresses of 16 bytes each, and the
// user's data. The destination port is in the request's [ServiceID].
type IPHeader struct {
	_ struct{}
	// Major and Minor are the version of the header, 4 bits each. Linux accepts
	// only 0 and 0. IBAL calls them max_ver and min_ver.
	Major, Minor uint8
	// Source and Destination are both IPv4 or both IPv6.
	Source      netip.AddrPort
	Destination netip.Addr
	// Data has at most MaxRequestData bytes. Decoding gives that many.
	Data []byte
}

// IPHeaderLen is the length of an encoded IPHeader, with the user's data.
const IPHeaderLen = 36 + MaxRequestData

// Layout is the byte order of an IPHeader's first word. The bytes do not tell
// which one they have.
type Layout uint8

const (
	// LayoutStandard is that of the specification and of Linux: the versions, the
	// IP version, and the source port with its high byte first.
	LayoutStandard Layout = 0
	// LayoutIBAL has those four bytes reversed, as early IBAL sent its
	// cm_rdma_req_t straight from little-endian memory.
	LayoutIBAL Layout = 1
)

var layoutNames = map[Layout]string{LayoutStandard: "Standard", LayoutIBAL: "IBAL"}

func (l Layout) String() string { return names.Of(l, "Layout", layoutNames) }

func (l Layout) order() (binary.ByteOrder, error) {
	switch l {
	case LayoutStandard:
		return binary.BigEndian, nil
	case LayoutIBAL:
		return binary.LittleEndian, nil
	}
	return nil, fmt.Errorf("%w: there is no header layout %d", ErrInvalid, l)
}

// IPVersion returns 4 or 6.
func (h IPHeader) IPVersion() uint8 {
	if h.Destination.Is4() {
		return 4
	}
	return 6
}

// Encode returns the IPHeaderLen bytes of the header.
func (h IPHeader) Encode(layout Layout) ([]byte, error) {
	order, err := layout.order()
	source := h.Source.Addr()
	switch {
	case err != nil:
		return nil, err
	case h.Major > 15 || h.Minor > 15:
		return nil, fmt.Errorf("%w: header version %d.%d does not fit in 4 bits each", ErrInvalid, h.Major, h.Minor)
	case !source.IsValid() || source.BitLen() != h.Destination.BitLen():
		return nil, fmt.Errorf("%w: source %v and destination %v are not of one IP version", ErrInvalid, source, h.Destination)
	case len(h.Data) > MaxRequestData:
		return nil, fmt.Errorf("%w: the private data has %d bytes, and the limit is %d", ErrInvalid, len(h.Data), MaxRequestData)
	}
	b := make([]byte, IPHeaderLen)
	order.PutUint32(b, uint32(h.Major)<<28|uint32(h.Minor)<<24|uint32(h.IPVersion())<<20|uint32(h.Source.Port()))
	// An IPv4 address follows 12 zero bytes. It is not mapped, as a GID would be.
	size := source.BitLen() / 8
	copy(b[20-size:], source.AsSlice())
	copy(b[36-size:], h.Destination.AsSlice())
	copy(b[36:], h.Data)
	return b, nil
}

// Decode reads the header from the first IPHeaderLen bytes of b. It takes any
// Major and Minor, and ignores reserved bits.
func (h *IPHeader) Decode(b []byte, layout Layout) error {
	order, err := layout.order()
	if err != nil {
		return err
	}
	if len(b) < IPHeaderLen {
		return fmt.Errorf("%w: the IP header has %d bytes, not %d", ErrInvalid, len(b), IPHeaderLen)
	}
	word := order.Uint32(b)
	var source, destination netip.Addr
	switch version := word >> 20 & 15; version {
	case 4:
		source, destination = netip.AddrFrom4([4]byte(b[16:])), netip.AddrFrom4([4]byte(b[32:]))
	case 6:
		source, destination = netip.AddrFrom16([16]byte(b[4:])), netip.AddrFrom16([16]byte(b[20:]))
	default:
		return fmt.Errorf("%w: the IP version is %d in layout %v, not 4 or 6", ErrInvalid, version, layout)
	}
	*h = IPHeader{
		Major: uint8(word >> 28), Minor: uint8(word >> 24 & 15),
		Source: netip.AddrPortFrom(source, uint16(word)), Destination: destination,
		Data: append([]byte(nil), b[36:IPHeaderLen]...),
	}
	return nil
}

// MarshalBinary is Encode with LayoutStandard.
func (h IPHeader) MarshalBinary() ([]byte, error) { return h.Encode(LayoutStandard) }

// UnmarshalBinary is Decode with LayoutStandard.
func (h *IPHeader) UnmarshalBinary(b []byte) error { return h.Decode(b, LayoutStandard) }
