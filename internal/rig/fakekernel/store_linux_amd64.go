package fakekernel

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// decodeStore returns the width and value of a MOV to memory, and the length of
// the instruction, which is 0 for anything else.
func decodeStore(code [15]byte, r *unix.PtraceRegs) (store Store, size int) {
	const rexW, rexR = 8, 4
	store.Width = 4
	if code[size] == 0x66 {
		store.Width = 2
		size++
	}
	var rex byte
	if code[size]&0xf0 == 0x40 {
		rex = code[size]
		size++
	}
	if rex&rexW != 0 {
		store.Width = 8
	}
	opcode, modRM := code[size], code[size+1]
	mod, reg, base := modRM>>6, modRM>>3&7, modRM&7
	size += 2
	if base == 4 { // a SIB byte follows
		base = code[size] & 7
		size++
	}
	switch {
	case mod == 1:
		size++
	case mod == 2, mod == 0 && base == 5:
		size += 4
	}

	switch {
	case opcode == 0x89:
		if rex&rexR != 0 {
			reg += 8
		}
		store.Value = [16]uint64{
			r.Rax, r.Rcx, r.Rdx, r.Rbx, r.Rsp, r.Rbp, r.Rsi, r.Rdi, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15,
		}[reg]
		return store, size
	case opcode == 0xc7 && reg == 0:
		store.Value = uint64(int32(binary.LittleEndian.Uint32(code[size:])))
		return store, size + min(store.Width, 4)
	}
	return Store{}, 0
}
