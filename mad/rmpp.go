package mad

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/verbena/verbena/mad/driver"
)

// The reliable multi-packet protocol (RMPP) carries a message that is longer
// than one datagram. Every segment repeats the headers of its class, and the
// receiver acknowledges a window of them at a time.

const (
	rmppVersion = 1
	// rmppPayloadOffset is where the bytes start that a PayloadLength counts:
	// they include the header of the class.
	rmppPayloadOffset = 36
	rmppPayloadSize   = Size - rmppPayloadOffset
	// rmppWindow is how many segments this side asks for at a time.
	rmppWindow = 64
	// rmppBurst is how many it sends at a time: the widest window that Linux asks for.
	rmppBurst = 1024
	// rmppResendTime is how long a sender on Linux waits for an ACK. Nothing that the
	// receiver does makes it send again sooner.
	rmppResendTime = 2 * time.Second
	// rmppNoRespTime in the RRespTime field leaves the timeout to the other side.
	rmppNoRespTime = 0x1f
)

// The kinds of RMPP packet.
const (
	rmppData  = 1
	rmppAck   = 2
	rmppStop  = 3
	rmppAbort = 4
)

// The flags.
const (
	rmppActive = 1 << iota
	rmppFirst
	rmppLast
)

// The reasons for a stop or an abort.
const (
	rmppNoResources    = 1
	rmppTooLong        = 118
	rmppBadLength      = 119
	rmppBadSegment     = 120
	rmppBadType        = 121
	rmppWindowTooSmall = 122
	rmppSegmentTooBig  = 123
	rmppBadStatus      = 124
	rmppBadVersion     = 125
	rmppTooManyRetries = 126
	rmppUnspecified    = 127
)

var rmppReasons = map[uint8]string{
	rmppNoResources: "resources exhausted", rmppTooLong: "total time too long",
	rmppBadLength: "the last segment and the payload length disagree", rmppBadSegment: "the first flag and the segment number disagree",
	rmppBadType: "bad packet type", rmppWindowTooSmall: "the window is too small", rmppSegmentTooBig: "the segment number is too big",
	rmppBadStatus: "illegal status", rmppBadVersion: "version not supported", rmppTooManyRetries: "too many retries", rmppUnspecified: "unspecified",
}

func rmppError(by string, reason uint8) error {
	return fmt.Errorf("%w by %s with status %d: %s", ErrAborted, by, reason, rmppReasons[reason])
}

type rmppHeader struct {
	version, kind, flags, status uint8
	segment                      uint32
	// length is the PayloadLength of data, or the NewWindowLast of an ACK.
	length uint32
}

func rmppHeaderOf(p *driver.Packet) rmppHeader {
	if !Class(p.Class()).hasRMPP() {
		return rmppHeader{}
	}
	b := p.Data[headerSize:]
	return rmppHeader{b[0], b[1], b[2] & 7, b[3], be.Uint32(b[4:]), be.Uint32(b[8:])}
}

func (h rmppHeader) active() bool { return h.flags&rmppActive != 0 }

// fault returns why a packet is wrong in any state, as the reason for an abort, or 0.
func (h rmppHeader) fault() uint8 {
	switch {
	case h.version != rmppVersion:
		return rmppBadVersion
	case h.kind < rmppData || h.kind > rmppAbort:
		return rmppBadType
	case h.kind <= rmppAck && h.status != 0,
		h.kind == rmppStop && h.status != rmppNoResources,
		h.kind == rmppAbort && (h.status < rmppTooLong || h.status > rmppUnspecified):
		return rmppBadStatus
	case h.kind == rmppData && (h.segment == 0 || (h.segment == 1) != (h.flags&rmppFirst != 0)):
		return rmppBadSegment
	case h.kind == rmppAck && h.length < h.segment:
		return rmppWindowTooSmall
	}
	return 0
}

func (h rmppHeader) put(p *driver.Packet) {
	b := p.Data[headerSize:]
	b[0], b[1], b[2], b[3] = rmppVersion, h.kind, rmppNoRespTime<<3|h.flags|rmppActive, h.status
	be.PutUint32(b[4:], h.segment)
	be.PutUint32(b[8:], h.length)
}

// control sends an ACK, a stop or an abort against the direction of m.
func (a *Agent) control(m *MAD, h rmppHeader) {
	out := *m
	out.Method ^= responseBit
	out.Status, out.Data = 0, nil
	packets := make([]driver.Packet, 1)
	err := out.packet(&packets[0])
	if err == nil {
		h.put(&packets[0])
		_, err = a.transmit(packets)
	}
	if err != nil {
		a.log(slog.LevelWarn, "RMPP control packet not sent", &out, "error", err)
	}
}
