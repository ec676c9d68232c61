package gsi

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/internal/names"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// Class is the management class of the connection manager.
const Class = 0x07

const (
	madLen       = 256
	madHeaderLen = 24
	baseVersion  = 1
	classVersion = 2
	methodSend   = 3
	ariLen       = 72
)

// Kind is the attribute ID of a message.
type Kind uint16

// The messages.
const (
	REQ     Kind = 0x10
	MRA     Kind = 0x11
	REJ     Kind = 0x12
	REP     Kind = 0x13
	RTU     Kind = 0x14
	DREQ    Kind = 0x15
	DREP    Kind = 0x16
	SIDRReq Kind = 0x17
	SIDRRep Kind = 0x18
)

var kindNames = map[Kind]string{
	REQ: "REQ", MRA: "MRA", REJ: "REJ", REP: "REP", RTU: "RTU", DREQ: "DREQ", DREP: "DREP", SIDRReq: "SIDR_REQ", SIDRRep: "SIDR_REP",
}

func (k Kind) String() string { return names.Of(k, "Kind", kindNames) }

// What a REJ or an MRA is about.
const (
	aboutREQ   = 0
	aboutREP   = 1
	aboutOther = 2
)

// The transport of a REQ. Only transportExtended has an ExtendedTransport (Annex A14).
const (
	transportRC       = 0
	transportUC       = 1
	transportExtended = 3
	extendedXRC       = 1
)

const (
	// failoverUnsupported in a REP declines the request's alternate path.
	failoverUnsupported = 1
)

// Message is any message of the connection manager; fields says which parts
// each Kind has. "Local" is the sender's side.
type Message struct {
	Kind Kind
	TID  uint64
	// A lookup has one request ID. It is the LocalID of its request and the
	// RemoteID of its reply.
	LocalID, RemoteID uint32
	Service           driver.ServiceID
	GUID              uint64

	// QPN is the sender's, but in a DREQ the receiver's. PSN is the first that
	// the sender expects to receive.
	QPN, PSN, QKey                     uint32
	InitiatorDepth, ResponderResources uint8
	Retries, RNRRetries                uint8
	Transport, SRQ, FlowControl        uint8
	ExtendedTransport                  uint8
	// EEContext is for reliable datagrams, so others send 0 and ignore it. But the REP
	// of XRC has its QP number there.
	EEContext uint32

	// How long each side's manager takes to answer, as verbs.ACKTimeout encodes
	// it, and how often a message may be sent again.
	LocalResponse, RemoteResponse, MaxRetries uint8

	PKey                                  uint16
	MTU                                   verbs.MTU
	LocalLID, RemoteLID                   uint16
	LocalGID, RemoteGID                   verbs.GID
	FlowLabel                             uint32
	Rate, TrafficClass, HopLimit, Timeout uint8
	// AltLID is not 0 in a REQ that has an alternate path. Failover is the REP's answer.
	AltLID   uint16
	Failover uint8

	About          uint8
	ServiceTimeout uint8
	Reason         driver.Reason
	InfoLen        uint8
	Info           [ariLen]byte // additional rejection information
	Status         uint8

	Private []byte
}

// fields describes the layout of the message once, for both directions. Offsets
// count from the end of the MAD header, as in 12.6 to 12.11.
func (m *Message) fields(c coder) (privateAt int) {
	switch m.Kind {
	case SIDRReq, REQ:
		field(c, 0, 0, 32, &m.LocalID)
	case SIDRRep:
		field(c, 0, 0, 32, &m.RemoteID)
	default:
		field(c, 0, 0, 32, &m.LocalID)
		field(c, 4, 0, 32, &m.RemoteID)
	}
	switch m.Kind {
	case REQ:
		m.requestFields(c)
		return 140
	case MRA:
		field(c, 8, 0, 2, &m.About)
		field(c, 9, 0, 5, &m.ServiceTimeout)
		return 10
	case REJ:
		field(c, 8, 0, 2, &m.About)
		field(c, 9, 0, 7, &m.InfoLen)
		field(c, 10, 0, 16, &m.Reason)
		c.bytes(12, m.Info[:])
		return 84
	case REP:
		field(c, 8, 0, 32, &m.QKey)
		field(c, 12, 0, 24, &m.QPN)
		field(c, 16, 0, 24, &m.EEContext)
		field(c, 20, 0, 24, &m.PSN)
		field(c, 24, 0, 8, &m.ResponderResources)
		field(c, 25, 0, 8, &m.InitiatorDepth)
		field(c, 26, 0, 5, &m.Timeout)
		field(c, 26, 5, 2, &m.Failover)
		field(c, 26, 7, 1, &m.FlowControl)
		field(c, 27, 0, 3, &m.RNRRetries)
		field(c, 27, 3, 1, &m.SRQ)
		field(c, 28, 0, 64, &m.GUID)
		return 36
	case DREQ:
		field(c, 8, 0, 24, &m.QPN)
		return 12
	case SIDRReq:
		field(c, 4, 0, 16, &m.PKey)
		field(c, 8, 0, 64, &m.Service)
		return 16
	case SIDRRep:
		field(c, 4, 0, 8, &m.Status)
		field(c, 8, 0, 24, &m.QPN)
		field(c, 12, 0, 64, &m.Service)
		field(c, 20, 0, 32, &m.QKey)
		return 96
	default: // RTU and DREP
		return 8
	}
}

// requestFields leaves out most of the alternate path, which this device never uses.
func (m *Message) requestFields(c coder) {
	field(c, 8, 0, 64, &m.Service)
	field(c, 16, 0, 64, &m.GUID)
	field(c, 28, 0, 32, &m.QKey)
	field(c, 32, 0, 24, &m.QPN)
	field(c, 35, 0, 8, &m.ResponderResources)
	field(c, 36, 0, 24, &m.EEContext)
	field(c, 39, 0, 8, &m.InitiatorDepth)
	field(c, 43, 0, 5, &m.RemoteResponse)
	field(c, 43, 5, 2, &m.Transport)
	field(c, 43, 7, 1, &m.FlowControl)
	field(c, 44, 0, 24, &m.PSN)
	field(c, 47, 0, 5, &m.LocalResponse)
	field(c, 47, 5, 3, &m.Retries)
	field(c, 48, 0, 16, &m.PKey)
	field(c, 50, 0, 4, &m.MTU)
	field(c, 50, 5, 3, &m.RNRRetries)
	field(c, 51, 0, 4, &m.MaxRetries)
	field(c, 51, 4, 1, &m.SRQ)
	field(c, 51, 5, 3, &m.ExtendedTransport)
	field(c, 52, 0, 16, &m.LocalLID)
	field(c, 54, 0, 16, &m.RemoteLID)
	c.bytes(56, m.LocalGID[:])
	c.bytes(72, m.RemoteGID[:])
	field(c, 88, 0, 20, &m.FlowLabel)
	field(c, 91, 2, 6, &m.Rate)
	field(c, 92, 0, 8, &m.TrafficClass)
	field(c, 93, 0, 8, &m.HopLimit)
	field(c, 95, 0, 5, &m.Timeout)
	field(c, 96, 0, 16, &m.AltLID)
}

// Encode returns the message as a management datagram.
func (m *Message) Encode() []byte {
	mad := make([]byte, madLen)
	copy(mad, []byte{baseVersion, Class, classVersion, methodSend})
	m.headerFields(coder{mad, true})
	body := mad[madHeaderLen:]
	copy(body[m.fields(coder{body, true}):], m.Private)
	return mad
}

func (m *Message) headerFields(c coder) {
	field(c, 8, 0, 64, &m.TID)
	field(c, 16, 0, 16, &m.Kind)
}

var errClassVersion = errors.New("unknown class version")

// Decode reads a management datagram. If only its class version is wrong, it
// returns the message beside the error, so that a request can be rejected.
func Decode(mad []byte) (*Message, error) {
	if len(mad) != madLen {
		return nil, fmt.Errorf("a datagram of %d bytes, not %d", len(mad), madLen)
	}
	if mad[0] != baseVersion || mad[1] != Class || mad[3] != methodSend {
		return nil, fmt.Errorf("base version %d, class %#x, method %#x is no CM message", mad[0], mad[1], mad[3])
	}
	m := new(Message)
	m.headerFields(coder{mad, false})
	if m.Kind < REQ || m.Kind > SIDRRep {
		return nil, fmt.Errorf("unknown message %v", m.Kind)
	}
	body := mad[madHeaderLen:]
	m.Private = append([]byte(nil), body[m.fields(coder{body, false}):]...)
	if mad[2] != classVersion {
		return m, errClassVersion
	}
	return m, nil
}

// refuseQuery returns the answer to a Get or a Set of ClassPortInfo, and nil for any other
// datagram. As on Linux, that is "method and attribute not supported".
func refuseQuery(mad []byte) []byte {
	const get, set, getResponse, classPortInfo, unsupported = 0x01, 0x02, 0x81, 1, 0x0c
	if len(mad) != madLen || mad[0] != baseVersion || mad[3] != get && mad[3] != set || binary.BigEndian.Uint16(mad[16:]) != classPortInfo {
		return nil
	}
	refusal := slices.Clone(mad)
	refusal[3] = getResponse
	binary.BigEndian.PutUint16(refusal[4:], unsupported)
	return refusal
}

// coder moves fields to or from a buffer.
type coder struct {
	buf    []byte
	encode bool
}

func (c coder) bytes(at int, value []byte) {
	if c.encode {
		copy(c.buf[at:], value)
	} else {
		copy(value, c.buf[at:])
	}
}

// field moves a big-endian number of width bits, which starts bit bits below
// the top of byte at.
func field[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c coder, at, bit, width int, value *T) {
	span := c.buf[at : at+(bit+width+7)/8]
	shift, mask := 8*len(span)-bit-width, ^uint64(0)>>(64-width)
	var word uint64
	for _, b := range span {
		word = word<<8 | uint64(b)
	}
	if !c.encode {
		*value = T(word >> shift & mask)
		return
	}
	word |= uint64(*value) & mask << shift
	for i := len(span) - 1; i >= 0; i-- {
		span[i], word = byte(word), word>>8
	}
}
