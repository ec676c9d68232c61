package fakekernel

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// decodeStore returns the width and value of an STR or STUR that leaves its base
// register alone, and the length of the instruction, which is 0 for anything else.
func decodeStore(code [15]byte, r *unix.PtraceRegs) (store Store, size int) {
	word := binary.LittleEndian.Uint32(code[:])
	scaled, unscaled, indexed := word&0x3fc00000 == 0x39000000, word&0x3fe00c00 == 0x38000000, word&0x3fe00c00 == 0x38200800
	if !scaled && !unscaled && !indexed {
		return Store{}, 0
	}
	store.Width = 1 << (word >> 30)
	if source := word & 31; source != 31 { // 31 is the zero register
		store.Value = r.Regs[source]
	}
	return store, 4
}
