package perf

import (
	"encoding/binary"
	"errors"
	"fmt"
)

var errCorrupt = errors.New("the data is corrupt")

// word returns the eight bytes at an offset in the message with that seed. The
// low byte differs between neighbouring seeds and is never 0, so that even a
// one-byte message cannot pass for the last, or for cleared memory.
func word(seed uint64, offset int) uint64 {
	x := (seed*0x9e3779b97f4a7c15 + uint64(offset) + 1) * 0xd6e8feb86659fd93
	return (x^x>>32)<<8 + (seed+uint64(offset))%255 + 1
}

func fill(b []byte, seed uint64) {
	i := 0
	for ; i+8 <= len(b); i += 8 {
		binary.LittleEndian.PutUint64(b[i:], word(seed, i))
	}
	for w := word(seed, i); i < len(b); i, w = i+1, w>>8 {
		b[i] = byte(w)
	}
}

// compare returns an error unless b is what fill makes of it.
func compare(b []byte, seed uint64) error {
	i := 0
	for i+8 <= len(b) && binary.LittleEndian.Uint64(b[i:]) == word(seed, i) {
		i += 8
	}
	for ; i < len(b); i++ {
		if want := byte(word(seed, i&^7) >> (i % 8 * 8)); b[i] != want {
			return fmt.Errorf("%w: byte %d of %d is %#02x, not %#02x", errCorrupt, i, len(b), b[i], want)
		}
	}
	return nil
}
