package verbs

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
)

// Endpoint is what one side must learn of the other's QP in order to reach it.
//
// Its binary form has [EndpointLen] bytes, big-endian: the format version, 1 (1
// byte); Type (1); MTU (1); InitiatorDepth (1); ResponderResources (1); zero
// (1); UDPPort (2); QPN (4); PSN (4); QKey (4); LID (2); zero (2); GID (16).
// Readers ignore the bytes that are zero. Its text form, which JSON uses too, is
// the binary form in hexadecimal.
type Endpoint struct {
	_    struct{}
	Type QPType // 0 if unknown
	QPN  uint32
	PSN  uint32 // of the first packet that the QP sends
	QKey uint32 // of a UD QP

	GID     GID
	LID     uint16
	UDPPort uint16 // 0 means 4791
	MTU     MTU    // of the port; 0 if unknown

	// Reads and atomics in flight: from the QP, and to it.
	InitiatorDepth, ResponderResources uint8
}

// EndpointLen is the length of an Endpoint's binary form.
const EndpointLen = 40

const endpointVersion = 1

// Endpoint returns what a peer needs in order to reach the QP. A move to RESET
// changes its PSN, and from then until it is connected the rest follows the port.
func (qp *QP) Endpoint() Endpoint {
	qp.tellSource()
	return qp.endpoint()
}

func (qp *QP) endpoint() Endpoint {
	device := &qp.obj.hca.attr
	qp.mu.Lock()
	defer qp.mu.Unlock()
	port := &qp.src.attr
	e := Endpoint{Type: qp.Type(), QPN: qp.Num(), PSN: qp.initial.SendPSN, GID: qp.src.gid.GID, UDPPort: port.UDPPort, MTU: port.ActiveMTU}
	if port.LinkLayer != LinkEthernet {
		e.LID = port.LID
	}
	switch qp.transport.Like {
	case UD:
		e.QKey = qp.initial.QKey
	case RC:
		e.InitiatorDepth = uint8(min(defaultReadDepth, device.MaxInitiatorDepth))
		e.ResponderResources = uint8(min(defaultReadDepth, device.MaxResponderResources))
	default:
	}
	return e
}

// String describes the endpoint for people.
func (e Endpoint) String() string {
	s := fmt.Sprintf("%v QP %#x, PSN %#x, GID %v", e.Type, e.QPN, e.PSN, e.GID)
	if e.UDPPort != 0 {
		s += fmt.Sprintf(", UDP port %d", e.UDPPort)
	}
	if e.LID != 0 {
		s += fmt.Sprintf(", LID %d", e.LID)
	}
	return s
}

// AppendBinary appends the binary form to b. It never fails.
func (e Endpoint) AppendBinary(b []byte) ([]byte, error) {
	be := binary.BigEndian
	b = append(b, endpointVersion, byte(e.Type), byte(e.MTU), e.InitiatorDepth, e.ResponderResources, 0)
	b = be.AppendUint16(b, e.UDPPort)
	b = be.AppendUint32(be.AppendUint32(be.AppendUint32(b, e.QPN), e.PSN), e.QKey)
	b = append(be.AppendUint16(b, e.LID), 0, 0)
	return append(b, e.GID[:]...), nil
}

// MarshalBinary returns the binary form. It never fails.
func (e Endpoint) MarshalBinary() ([]byte, error) { return e.AppendBinary(nil) }

// UnmarshalBinary reads the binary form.
func (e *Endpoint) UnmarshalBinary(b []byte) error {
	if err := checkFormat(b, endpointVersion, EndpointLen); err != nil {
		return failed("decode Endpoint", err)
	}
	be := binary.BigEndian
	got := Endpoint{
		Type: QPType(b[1]), MTU: MTU(b[2]), InitiatorDepth: b[3], ResponderResources: b[4], UDPPort: be.Uint16(b[6:]),
		QPN: be.Uint32(b[8:]), PSN: be.Uint32(b[12:]), QKey: be.Uint32(b[16:]), LID: be.Uint16(b[20:]), GID: GID(b[24:]),
	}
	switch {
	case got.QPN|got.PSN >= 1<<24:
		return failed("decode Endpoint", fmt.Errorf("%w: QPN %#x or PSN %#x has more than 24 bits", ErrInvalid, got.QPN, got.PSN))
	case got.MTU > MTU4096:
		return failed("decode Endpoint", fmt.Errorf("%w: there is no MTU code %d", ErrInvalid, got.MTU))
	}
	*e = got
	return nil
}

// MarshalText returns the text form. It never fails.
func (e Endpoint) MarshalText() ([]byte, error) {
	b, err := e.MarshalBinary()
	return hex.AppendEncode(nil, b), err
}

// UnmarshalText reads the text form, and ignores white space around it and a
// byte order mark.
func (e *Endpoint) UnmarshalText(text []byte) error {
	b, err := hex.AppendDecode(nil, bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))))
	if err != nil {
		return failed("decode Endpoint", fmt.Errorf("%w: %w", ErrInvalid, err))
	}
	return e.UnmarshalBinary(b)
}
