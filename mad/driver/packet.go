package driver

import (
	"encoding/binary"
	"time"

	verbs "github.com/verbena/verbena/verbs/driver"
)

const (
	// Size is the length of a datagram.
	Size = 256
	// QKey is the well-known Q_Key of QP1.
	QKey = 0x80010000
	// PermissiveLID is the address of a directed-route packet.
	PermissiveLID = 0xffff
)

// Address is the other end of a datagram: its destination when it is sent, and
// its source when it is received. A received address serves for the reply.
type Address struct {
	_            struct{}
	LID          uint16
	ServiceLevel uint8
	PathBits     uint8
	PKeyIndex    uint16
	// QPN and QKey are for a class that has been redirected. Zero means the
	// class's own: QP0 for subnet management, else QP1 with its Q_Key. A driver
	// that cannot send with another Q_Key refuses it with errors.ErrUnsupported.
	QPN  uint32
	QKey uint32

	// GID is the remote port's. The datagram has a global route header, and the
	// fields below count, exactly when it is set. Ethernet requires it, and so
	// does a port with GRHRequired.
	GID verbs.GID
	// GIDIndex is the local GID, if HasGIDIndex is set. Otherwise the driver
	// picks one from which GID can be reached.
	GIDIndex     int
	HasGIDIndex  bool
	HopLimit     uint8 // 0 lets the driver choose
	TrafficClass uint8
	FlowLabel    uint32
	// UDPPort is the remote RoCE v2 port; 0 means 4791.
	UDPPort uint16
}

// Packet is one datagram and its address. In one that is sent, QPN and QKey
// have been filled in.
type Packet struct {
	_    struct{}
	Addr Address
	// Timeout is how long the sender of a request waits for its answer, and zero
	// if it expects none. A driver may drop an answer that comes later.
	Timeout time.Duration
	// Lost marks a received packet as a notice that a request will get no
	// answer. Data starts with the header of that request. A driver need not
	// give notice.
	Lost bool
	Data [Size]byte
}

// Class returns the management class as a [BindConfig] has it: 0x01 for 0x81.
func (p *Packet) Class() uint8 {
	if p.Data[1] == 0x81 {
		return 0x01
	}
	return p.Data[1]
}

// Version returns the class version.
func (p *Packet) Version() uint8 { return p.Data[2] }

// Method returns the method, with its response bit.
func (p *Packet) Method() uint8 { return p.Data[3] }

// IsResponse reports whether the packet belongs to a transaction that its
// receiver began. TrapRepress does, though it lacks the response bit. Baseboard
// management has that bit in its attribute modifier.
func (p *Packet) IsResponse() bool {
	const trapRepress, baseboard = 0x07, 0x05
	return p.Method()&0x80 != 0 || p.Method() == trapRepress || p.Class() == baseboard && p.Data[23]&1 != 0
}

// TID returns the transaction ID.
func (p *Packet) TID() uint64 { return binary.BigEndian.Uint64(p.Data[8:]) }

// SetTID changes the transaction ID.
func (p *Packet) SetTID(tid uint64) { binary.BigEndian.PutUint64(p.Data[8:], tid) }

// OUI returns the vendor's number, or 0 if the class has none.
func (p *Packet) OUI() uint32 {
	if p.Class() < 0x30 || p.Class() > 0x4f {
		return 0
	}
	return binary.BigEndian.Uint32(p.Data[36:]) & 0xffffff
}
