package mad

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/verbena/verbena/mad/driver"
)

// Size is the length of a datagram on the wire.
const Size = driver.Size

// The layout of the headers (IBA 13.4.2, 14.2.1 and 15.2.1.1).
const (
	baseVersion = 1
	headerSize  = 24

	offsetKey           = 24 // the M_Key or the V_Key
	offsetDrSLID        = 32
	offsetDrDLID        = 34
	offsetInitialPath   = 128
	offsetReturnPath    = 192
	offsetSMKey         = 36
	offsetRecordSize    = 44
	offsetComponentMask = 48
	offsetOUI           = 36

	directionBit = 0x8000
)

var be = binary.BigEndian

// MAD is a management datagram, or a whole RMPP message.
//
// To send one, set Peer, Method, Attr and what the attribute needs. The agent
// supplies the class, version, OUI, transaction ID and key, and does not change
// the MAD that it is given.
type MAD struct {
	// Peer is where the datagram goes to, or where it came from.
	Peer Target

	Class         Class
	Version       uint8 // of the class
	Method        Method
	Status        Status
	ClassSpecific uint16 // not of directed routes, which keep their hops here
	TID           uint64
	Attr          AttrID
	Modifier      uint32

	// Key is the M_Key of subnet management, the SM_Key of subnet administration,
	// or the V_Key of the vendor classes 0x09 to 0x0f, which is the eight bytes
	// after the common header. In a request, zero means the one in Options.
	Key uint64
	// ComponentMask says which fields of a subnet administration query count.
	ComponentMask uint64
	// RecordSize is the distance in bytes between the records of a subnet
	// administration table: a multiple of 8.
	RecordSize int
	// OUI is the vendor of the classes 0x30 to 0x4f.
	OUI uint32

	// Data is all that follows the headers of the class: 64 bytes in subnet
	// management, 192 in performance management, 200 in subnet administration,
	// 224 and 216 in the two ranges of vendor classes. Less is padded with zeros.
	Data []byte

	// Attempts is set on an answer: how often its request had been sent.
	Attempts int
	// Err is set only on a request that [Agent.Send] gives back to a handler,
	// and says why it has no answer.
	Err error

	// What a received directed route needs for its way back.
	way *returnWay
	// segmented marks a request that came by RMPP.
	segmented bool
}

type returnWay struct {
	hopPointer     uint8
	drSLID, drDLID uint16
	path           [MaxHops + 1]byte
}

// String describes the datagram in one line, without its key and its data.
func (m *MAD) String() string {
	text := fmt.Sprintf("%v %v attribute %v modifier %d, %v", m.Class, m.Method, m.Attr, m.Modifier, m.Peer)
	if m.Status != 0 {
		text += ", " + m.Status.Error()
	}
	return text
}

// MarshalBinary returns the 256 bytes of the datagram. Of Peer, only a directed
// route is part of them.
func (m *MAD) MarshalBinary() ([]byte, error) {
	b := new([Size]byte)
	if err := m.encode(b); err != nil {
		return nil, fmt.Errorf("mad: %w", err)
	}
	return b[:], nil
}

// encode fills b, which is zero.
func (m *MAD) encode(b *[Size]byte) error {
	offset, size := m.Class.payload()
	directed := m.Peer.Directed || m.Class == ClassSubnetDirected
	switch {
	case len(m.Data) > size:
		return fmt.Errorf("%w: Data has %d bytes, and a datagram of class %v holds %d", ErrInvalid, len(m.Data), m.Class, size)
	case directed && m.Class.bound() != ClassSubnet:
		return fmt.Errorf("%w: class %v has no directed routes; give a LID", ErrInvalid, m.Class)
	case directed && len(m.Peer.Route) > MaxHops:
		return fmt.Errorf("%w: the route has %d hops, and the limit is %d", ErrInvalid, len(m.Peer.Route), MaxHops)
	case m.RecordSize%8 != 0 || m.RecordSize < 0 || m.RecordSize/8 > 0xffff:
		return fmt.Errorf("%w: RecordSize is %d, not a multiple of 8 below 512 KiB", ErrInvalid, m.RecordSize)
	case m.OUI > 0xffffff:
		return fmt.Errorf("%w: OUI %#x has more than 24 bits", ErrInvalid, m.OUI)
	}
	b[0], b[1], b[2], b[3] = baseVersion, byte(m.Class), m.Version, byte(m.Method)
	be.PutUint16(b[4:], uint16(m.Status&statusMask))
	be.PutUint16(b[6:], m.ClassSpecific)
	be.PutUint64(b[8:], m.TID)
	be.PutUint16(b[16:], uint16(m.Attr))
	be.PutUint32(b[20:], m.Modifier)
	switch {
	case m.Class.bound() == ClassSubnet, m.Class.hasVendorKey():
		be.PutUint64(b[offsetKey:], m.Key)
	case m.Class == ClassSubnetAdmin:
		be.PutUint64(b[offsetSMKey:], m.Key)
		be.PutUint16(b[offsetRecordSize:], uint16(m.RecordSize/8))
		be.PutUint64(b[offsetComponentMask:], m.ComponentMask)
	case m.Class.hasOUI():
		be.PutUint32(b[offsetOUI:], m.OUI)
	}
	if directed {
		m.encodeRoute(b)
	}
	copy(b[offset:], m.Data)
	return nil
}

func (m *MAD) encodeRoute(b *[Size]byte) {
	way := &returnWay{drSLID: driver.PermissiveLID, drDLID: driver.PermissiveLID}
	if m.Method.IsResponse() {
		b[4] |= directionBit >> 8
		if m.way != nil {
			way = m.way
		}
	}
	b[1], b[6], b[7] = byte(ClassSubnetDirected), way.hopPointer, byte(len(m.Peer.Route))
	be.PutUint16(b[offsetDrSLID:], way.drSLID)
	be.PutUint16(b[offsetDrDLID:], way.drDLID)
	copy(b[offsetInitialPath+1:], m.Peer.Route)
	copy(b[offsetReturnPath:], way.path[:])
}

// UnmarshalBinary decodes the 256 bytes of a datagram, and does not keep them.
func (m *MAD) UnmarshalBinary(b []byte) error {
	switch {
	case len(b) != Size:
		return fmt.Errorf("mad: %w: %d bytes, not %d", ErrMalformed, len(b), Size)
	case b[0] != baseVersion:
		return fmt.Errorf("mad: %w: base version %d, not %d", ErrMalformed, b[0], baseVersion)
	case Class(b[1]) == ClassSubnetDirected && b[7] > MaxHops:
		return fmt.Errorf("mad: %w: a route of %d hops, and the limit is %d", ErrMalformed, b[7], MaxHops)
	}
	*m = MAD{
		Class: Class(b[1]), Version: b[2], Method: Method(b[3]),
		Status: Status(be.Uint16(b[4:])) & statusMask, ClassSpecific: be.Uint16(b[6:]),
		TID: be.Uint64(b[8:]), Attr: AttrID(be.Uint16(b[16:])), Modifier: be.Uint32(b[20:]),
	}
	switch {
	case m.Class.bound() == ClassSubnet, m.Class.hasVendorKey():
		m.Key = be.Uint64(b[offsetKey:])
	case m.Class == ClassSubnetAdmin:
		m.Key = be.Uint64(b[offsetSMKey:])
		m.RecordSize = 8 * int(be.Uint16(b[offsetRecordSize:]))
		m.ComponentMask = be.Uint64(b[offsetComponentMask:])
	case m.Class.hasOUI():
		m.OUI = be.Uint32(b[offsetOUI:]) & 0xffffff
	}
	if m.Class == ClassSubnetDirected {
		m.ClassSpecific = 0
		m.Peer = ToRoute(slices.Clone(b[offsetInitialPath+1:][:b[7]])...)
		m.way = &returnWay{b[6], be.Uint16(b[offsetDrSLID:]), be.Uint16(b[offsetDrDLID:]), [MaxHops + 1]byte(b[offsetReturnPath:])}
	}
	offset, size := m.Class.payload()
	m.Data = slices.Clone(b[offset:][:size])
	return nil
}

// received decodes a packet from the driver.
func received(p *driver.Packet) (*MAD, error) {
	m := new(MAD)
	if err := m.UnmarshalBinary(p.Data[:]); err != nil {
		return nil, err
	}
	m.Peer.Address = p.Addr
	return m, nil
}

// packet fills p, which is zero, for the driver.
func (m *MAD) packet(p *driver.Packet) (err error) {
	if err := m.encode(&p.Data); err != nil {
		return err
	}
	p.Addr, err = m.Peer.address(m.Class)
	return err
}
