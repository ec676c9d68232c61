package dma

import (
	"encoding/binary"
	"hash/crc32"
)

// CRC is the register of an IEEE CRC-32: the checksum so far, inverted.
//
// A packet's headers are a few words, for which package crc32 takes longer than
// for a kilobyte, so short pieces go through tables here.
type CRC uint32

// InitialCRC is the register before the first byte.
const InitialCRC = ^CRC(0)

// Sum returns the checksum.
func (c CRC) Sum() uint32 { return ^uint32(c) }

// effects[n][b] is what byte b does to the register once n more bytes have followed.
var effects = func() (t [8][256]CRC) {
	for b, crc := range crc32.IEEETable {
		for n := range t {
			t[n][b] = CRC(crc)
			crc = crc32.IEEETable[byte(crc)] ^ crc>>8
		}
	}
	return t
}()

// Add64 takes in the eight bytes of w, the lowest first.
func (c CRC) Add64(w uint64) CRC {
	w ^= uint64(c)
	return effects[7][byte(w)] ^ effects[6][byte(w>>8)] ^ effects[5][byte(w>>16)] ^ effects[4][byte(w>>24)] ^
		effects[3][byte(w>>32)] ^ effects[2][byte(w>>40)] ^ effects[1][byte(w>>48)] ^ effects[0][byte(w>>56)]
}

// Add32 takes in the four bytes of w, the lowest first.
func (c CRC) Add32(w uint32) CRC {
	w ^= uint32(c)
	return effects[3][byte(w)] ^ effects[2][byte(w>>8)] ^ effects[1][byte(w>>16)] ^ effects[0][byte(w>>24)]
}

// Add takes in b.
func (c CRC) Add(b []byte) CRC {
	if n := len(b) &^ (foldBlock - 1); n > 0 && canFold {
		c, b = c.foldAdd(b[:n]), b[n:]
	}
	if len(b) >= 64 { // from which package crc32 uses the processor's help, 16 bytes at a time
		whole := len(b) &^ 15
		c, b = ^CRC(crc32.Update(c.Sum(), crc32.IEEETable, b[:whole])), b[whole:]
	}
	for ; len(b) >= 8; b = b[8:] {
		c = c.Add64(binary.LittleEndian.Uint64(b))
	}
	if len(b) >= 4 {
		c, b = c.Add32(binary.LittleEndian.Uint32(b)), b[4:]
	}
	for _, x := range b {
		c = effects[0][byte(c)^x] ^ c>>8
	}
	return c
}

// Copy copies src to dst, which is as long, and takes in what it has copied.
func (c CRC) Copy(dst, src []byte) CRC {
	if n := len(src) &^ (foldBlock - 1); n > 0 && canFold {
		c, dst, src = c.foldCopy(dst[:n], src[:n]), dst[n:], src[n:]
	}
	return c.copyThenAdd(dst, src)
}

// foldBlock is how much foldCopy takes at once. Every MTU is a multiple of it.
const foldBlock = 256

func (c CRC) copyThenAdd(dst, src []byte) CRC {
	Copy(dst, src)
	return c.Add(dst[:len(src)])
}
