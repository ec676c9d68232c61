package rsocket

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/verbena/verbena/verbs"
)

// The protocol. Each side has a receive buffer of two segments, and a table of
// two slots. It grants the peer one segment at a time, by writing its address, key
// and length into the peer's next slot. Every message is an RDMA write whose
// immediate data is an operation (3 bits) and a value (29 bits). Data messages
// also spend credits, which count the receives that the peer has posted. For what
// differs on iWARP, see iwarp.go.

// The operations.
const (
	opData    = 0 // the value is how many bytes were written
	opCredits = 4 // the value is the count of data messages that may be reached; may fill a slot
	opIOMap   = 6 // about riomap, which this package does not offer
	opControl = 7

	opShift   = 29
	valueMask = 1<<opShift - 1
)

// The values of opControl.
const (
	controlDisconnect = 0
	controlShutdown   = 2 // no more data will follow
)

const (
	protocolVersion = 1
	flagBigEndian   = 1 << 0 // of the slots of the hello's sender
	flagReadable    = 1 << 7 // the sender's slots may be read, and it uses grantMark; the C library neither sets nor heeds it
	helloLen        = 40
	slotLen         = 16
	slotCount       = 2
)

// ErrProtocol means that the peer does not speak the rsocket protocol, or broke it.
var ErrProtocol = errors.New("rsocket protocol error")

// hello is the private data of a request and of its reply.
type hello struct {
	order   binary.ByteOrder
	credits uint16
	// readable is set on iWARP, where only a read shows that data has arrived.
	readable bool
	slots    verbs.RemoteBuffer // its Length counts slots
	first    verbs.RemoteBuffer // the first grant, which stands for slot 0
}

func (h hello) encode() []byte {
	b := make([]byte, helloLen)
	b[0] = protocolVersion
	if h.order == binary.BigEndian {
		b[1] = flagBigEndian
	}
	if h.readable {
		b[1] |= flagReadable
	}
	binary.BigEndian.PutUint16(b[2:], h.credits)
	putSlot(b[8:], binary.BigEndian, h.slots)
	putSlot(b[24:], binary.BigEndian, h.first)
	return b
}

func decodeHello(b []byte) (hello, error) {
	if len(b) < helloLen || b[0] != protocolVersion {
		return hello{}, fmt.Errorf("%w: the peer's private data is not that of rsocket version %d", ErrProtocol, protocolVersion)
	}
	h := hello{
		order: binary.LittleEndian, credits: binary.BigEndian.Uint16(b[2:]),
		readable: b[1]&flagReadable != 0, slots: slot(b[8:], binary.BigEndian), first: slot(b[24:], binary.BigEndian),
	}
	if b[1]&flagBigEndian != 0 {
		h.order = binary.BigEndian
	}
	if h.credits == 0 || h.slots.Length < slotCount || h.first.Length == 0 {
		return hello{}, fmt.Errorf("%w: the peer offers %d credits, %d slots and %d bytes", ErrProtocol, h.credits, h.slots.Length, h.first.Length)
	}
	return h, nil
}

func putSlot(b []byte, order binary.ByteOrder, r verbs.RemoteBuffer) {
	order.PutUint64(b, r.Addr)
	order.PutUint32(b[8:], r.RKey)
	order.PutUint32(b[12:], uint32(r.Length))
}

func slot(b []byte, order binary.ByteOrder) verbs.RemoteBuffer {
	return verbs.RemoteBuffer{Addr: order.Uint64(b), RKey: order.Uint32(b[8:]), Length: uint64(order.Uint32(b[12:]))}
}
