package shm

import (
	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/verbs/driver"
)

// A record is a request, a fragment of one, or a response. It has one of three
// headers, each an extension of the last, and then its payload, padded to 8 bytes:
//
//	short   0 opcode (1), flags (1), payload size (2), immediate data (4)
//	medium  8 address (8), key (4), length (4), SRQ (4), lent size (4)
//	long   32 compare or lent offset (8), operand or lent file (8), unused (8)
//
// The long one also puts the payload of a frame's first record on a cache line.
const (
	shortHeader  = 8
	mediumHeader = 32
	longHeader   = line - frameHeader
)

// The flags.
const (
	flagFirst = 1 << iota
	flagLast
	flagSolicited
	flagAwaited // the writer wants to be told when it has been read
	flagMedium
	flagLong
	flagLent
)

// The sizes of payloads. All are multiples of every MTU.
const (
	alignFrom = 4 << 10
	maxCopied = 16 << 10
	// MinLent is the shortest payload that is lent.
	MinLent = 8 << 10
	maxLent = 128 << 10
)

func headerLen(flags uint8) int {
	switch {
	case flags&flagLong != 0:
		return longHeader
	case flags&flagMedium != 0:
		return mediumHeader
	}
	return shortHeader
}

func recordLen(flags uint8, size int) int { return headerLen(flags) + padded(size) }

func padded(size int) int { return (size + 7) &^ 7 }

func putShortHeader(b []byte, op driver.Opcode, flags uint8, size int, imm uint32) {
	native.PutUint64(b, uint64(op)|uint64(flags)<<8|uint64(size)<<16|uint64(imm)<<32)
}

func shortHeaderOf(b []byte) (op driver.Opcode, flags uint8, size int, imm uint32) {
	word := native.Uint64(b)
	return driver.Opcode(word), uint8(word >> 8), int(uint16(word >> 16)), uint32(word >> 32)
}

func putTarget(b []byte, addr uint64, rkey, length, srq uint32) {
	native.PutUint64(b[8:], addr)
	native.PutUint32(b[16:], rkey)
	native.PutUint32(b[20:], length)
	native.PutUint32(b[24:], srq)
}

func putOperands(b []byte, compare, operand uint64) {
	native.PutUint64(b[32:], compare)
	native.PutUint64(b[40:], operand)
}

func putLoan(b []byte, file int, offset uint64, size int) {
	native.PutUint32(b[28:], uint32(size))
	putOperands(b, offset, uint64(file))
}

// record is a record that has been decoded.
type record struct {
	queue.Request
	flags    uint8
	length   int    // in the ring
	lentSize uint32 // with flagLent, which has no Payload yet
}

// decode reads the first record of a frame. It reads each byte of the header once,
// since the peer can change it, and reports false for garbage.
func (r *record) decode(frame []byte) bool {
	if len(frame) < shortHeader {
		return false
	}
	op, flags, size, imm := shortHeaderOf(frame)
	header := headerLen(flags)
	r.length = header + padded(size)
	if r.length > len(frame) {
		return false
	}
	r.flags = flags
	r.Op = op
	r.First = flags&flagFirst != 0
	r.Last = flags&flagLast != 0
	r.Solicited = flags&flagSolicited != 0
	r.Imm = imm
	r.Payload = frame[header : header+size]
	if header >= mediumHeader {
		r.Addr = native.Uint64(frame[8:])
		r.RKey = native.Uint32(frame[16:])
		r.Length = native.Uint32(frame[20:])
		r.SRQ = native.Uint32(frame[24:])
		r.lentSize = native.Uint32(frame[28:])
	}
	if header == longHeader {
		r.Compare = native.Uint64(frame[32:])
		r.Operand = native.Uint64(frame[40:])
	}
	return flags&flagLent == 0 || header == longHeader
}
