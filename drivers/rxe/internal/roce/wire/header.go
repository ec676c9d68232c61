// Package wire is the RoCE v2 packet format: the InfiniBand transport headers,
// and the invariant CRC over them and the IP and UDP headers.
package wire

import (
	"encoding/binary"
	"errors"
)

const (
	// Port is the UDP port of RoCE v2.
	Port = 4791
	// BTHLen is the length of the base transport header.
	BTHLen = 12
	// MaxHeaderLen is the length of the longest headers, an XRC atomic's.
	MaxHeaderLen = BTHLen + 4 + 28
	// ICRCLen is the length of the CRC that ends a packet.
	ICRCLen = 4
	// MaxPayload is the largest MTU.
	MaxPayload = 4096
	// MaxPacketLen bounds a UDP payload.
	MaxPacketLen = MaxHeaderLen + MaxPayload + ICRCLen
	// Overhead is the most that IP, UDP and RoCE put around a payload.
	Overhead = ipv6Len + udpLen + MaxHeaderLen + ICRCLen
	// DefaultPKey is full membership of the default partition.
	DefaultPKey = 0xffff
	// BECN is the bit of Header.Congestion that a CNP has set.
	BECN = 0x40

	// portTag goes into the reserved byte of the DETH, which others send as 0 and ignore.
	portTag = 0x56
)

// Header holds the transport headers of a packet. The opcode says which fields
// count; the others hold anything.
type Header struct {
	// BTH
	Opcode     Opcode
	Solicited  bool
	Migrated   bool
	AckRequest bool
	Congestion uint8 // FECN and BECN, which the ICRC does not cover
	// Invalid marks a request of a reliable service that has an unknown opcode, or a
	// payload that its opcode has not. Only its BTH counts, so that it can be NAKed.
	Invalid bool
	// AETH
	Syndrome Syndrome
	PKey     uint16 // BTH again
	QPN      uint32
	PSN      PSN
	MSN      uint32 // AETH

	QKey, SrcQPN uint32 // DETH
	// ReplyPort is the UDP port of a datagram's sender if that is not 4791, and else 0.
	// It travels in place of the PSN, which UD does not check, and portTag says so.
	ReplyPort uint16
	SRQ       uint32 // XRCETH
	Imm       uint32 // ImmDt, or the key of an IETH

	// RETH and AtomicETH
	RKey, Length uint32
	Addr         uint64
	// Operand is what an atomic stores or adds, and in its acknowledgement what
	// it found. That of an atomic write travels as it lies in memory.
	Operand, Compare uint64
}

// The ways in which a packet is malformed.
var (
	ErrTruncated = errors.New("the packet is shorter than its headers and padding")
	ErrOpcode    = errors.New("unknown opcode")
	ErrVersion   = errors.New("unknown transport header version")
	ErrLength    = errors.New("the packet is not a multiple of 4 bytes, or has a payload that its opcode has not")
)

var be = binary.BigEndian

// Pad returns the number of zero bytes that follow a payload of that size.
func Pad(size int) int { return -size & 3 }

// Len returns the length of the packet with a payload of that size, less the ICRC.
func (h *Header) Len(size int) int { return h.Opcode.HeaderLen() + size + Pad(size) }

// Encode writes the headers and the padding to b, which has Len(size) bytes, and
// returns the room between them for the payload.
func (h *Header) Encode(b []byte, size int) (payload []byte) {
	info, pad := opcodes[h.Opcode], Pad(size)
	if pad != 0 {
		be.PutUint32(b[len(b)-4:], 0)
	}
	be.PutUint64(b, uint64(h.Opcode)<<56|bit(h.Solicited)<<55|bit(h.Migrated)<<54|uint64(pad)<<52|
		uint64(h.PKey)<<32|uint64(h.Congestion)<<24|uint64(h.QPN&psnMask))
	be.PutUint32(b[8:], uint32(bit(h.AckRequest))<<31|uint32(h.PSN&psnMask))
	if info.headerLen > BTHLen {
		h.encodeExtended(b[BTHLen:], info.traits)
		if info.traits&HasDETH != 0 && h.ReplyPort != 0 {
			be.PutUint32(b[8:], uint32(h.ReplyPort))
			b[BTHLen+4] = portTag
		}
	}
	return b[info.headerLen:][:size]
}

func (h *Header) encodeExtended(b []byte, traits Traits) {
	if traits&HasDETH != 0 {
		be.PutUint64(b, uint64(h.QKey)<<32|uint64(h.SrcQPN&psnMask))
		b = b[8:]
	}
	if traits&HasXRCETH != 0 {
		be.PutUint32(b, h.SRQ&psnMask)
		b = b[4:]
	}
	switch {
	case traits&Notification != 0:
		clear(b[:cnpReserved])
	case traits&HasRETH != 0:
		be.PutUint64(b, h.Addr)
		be.PutUint64(b[8:], uint64(h.RKey)<<32|uint64(h.Length))
		b = b[16:]
	case traits&HasAETH != 0:
		be.PutUint32(b, uint32(h.Syndrome)<<24|h.MSN&psnMask)
		if traits&Atomic != 0 {
			be.PutUint64(b[4:], h.Operand)
		}
	case traits&Atomic != 0:
		be.PutUint64(b, h.Addr)
		be.PutUint32(b[8:], h.RKey)
		be.PutUint64(b[12:], h.Operand)
		be.PutUint64(b[20:], h.Compare)
	}
	if traits&(HasImm|HasIETH) != 0 {
		be.PutUint32(b, h.Imm)
	} else if traits&HasWord != 0 {
		binary.NativeEndian.PutUint64(b, h.Operand)
	}
}

// Decode reads the headers of a packet that has no ICRC, and returns its payload.
// It reads each byte once, so b may be memory that another process changes.
func (h *Header) Decode(b []byte) (payload []byte, err error) {
	if len(b) < BTHLen {
		return nil, ErrTruncated
	}
	word, tail := be.Uint64(b), be.Uint32(b[8:])
	h.Opcode, h.Solicited, h.Migrated = Opcode(word>>56), word>>55&1 != 0, word>>54&1 != 0
	h.PKey, h.Congestion, h.QPN = uint16(word>>32), uint8(word>>24), uint32(word)&psnMask
	h.AckRequest, h.PSN = tail>>31 != 0, PSN(tail)&psnMask

	info := opcodes[h.Opcode]
	start, end := int(info.headerLen), len(b)-int(word>>52&3)
	h.Invalid = false
	switch {
	case word>>48&15 != 0:
		return nil, ErrVersion
	case info.traits == 0:
		return nil, h.invalid(ErrOpcode)
	case end < start:
		return nil, ErrTruncated
	case len(b)%4 != 0:
		return nil, ErrLength
	case info.traits&HasPayload == 0 && len(b) != start:
		return nil, h.invalid(ErrLength)
	}
	if start > BTHLen {
		h.decodeExtended(b[BTHLen:], info.traits)
	}
	return b[start:end], nil
}

// invalid marks a packet that a responder answers, and returns err for any other.
func (h *Header) invalid(err error) error {
	if service := h.Opcode.Service(); service != RC && service != XRC || h.Opcode.Traits()&Response != 0 {
		return err
	}
	h.Invalid = true
	return nil
}

func (h *Header) decodeExtended(b []byte, traits Traits) {
	if traits&HasDETH != 0 {
		source := be.Uint32(b[4:])
		h.QKey, h.SrcQPN = be.Uint32(b), source&psnMask
		h.ReplyPort = 0
		if source>>24 == portTag {
			h.ReplyPort = uint16(h.PSN)
		}
		b = b[8:]
	}
	if traits&HasXRCETH != 0 {
		h.SRQ = be.Uint32(b) & psnMask
		b = b[4:]
	}
	switch {
	case traits&HasRETH != 0:
		h.Addr, h.RKey, h.Length = be.Uint64(b), be.Uint32(b[8:]), be.Uint32(b[12:])
		b = b[16:]
	case traits&HasAETH != 0:
		word := be.Uint32(b)
		h.Syndrome, h.MSN = Syndrome(word>>24), word&psnMask
		if traits&Atomic != 0 {
			h.Operand = be.Uint64(b[4:])
		}
	case traits&Atomic != 0:
		h.Addr, h.RKey, h.Operand, h.Compare = be.Uint64(b), be.Uint32(b[8:]), be.Uint64(b[12:]), be.Uint64(b[20:])
	}
	if traits&(HasImm|HasIETH) != 0 {
		h.Imm = be.Uint32(b)
	} else if traits&HasWord != 0 {
		h.Operand = binary.NativeEndian.Uint64(b)
	}
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}
