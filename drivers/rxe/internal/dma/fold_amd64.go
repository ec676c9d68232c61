package dma

import (
	"hash/crc32"

	"golang.org/x/sys/cpu"
)

var canFold = cpu.X86.HasAVX512F && cpu.X86.HasAVX512VL && cpu.X86.HasAVX512VPCLMULQDQ && cpu.X86.HasPCLMULQDQ

// multipliers move the two halves of 16 bytes forward by 256, 64 and 16 bytes: a
// product with them leaves the same remainder there as the halves did before.
var multipliers = func() (k [3][2]uint64) {
	for i, bytes := range []int{foldBlock, 64, 16} {
		k[i] = [2]uint64{powerOfX(8*bytes + 32), powerOfX(8*bytes - 32)}
	}
	return k
}()

// powerOfX returns x^n modulo the polynomial, with its bits reflected in 33.
func powerOfX(n int) uint64 {
	power := uint32(1 << 31)
	for range n {
		power = power>>1 ^ crc32.IEEE&-(power&1)
	}
	return uint64(power) << 1
}

// foldCopy is Copy in one pass, for a multiple of foldBlock.
func (c CRC) foldCopy(dst, src []byte) CRC {
	low, high := fold(&dst[0], &src[0], len(src), uint64(c), &multipliers)
	return CRC(0).Add64(low).Add64(high)
}

// foldAdd is Add, for a multiple of foldBlock.
func (c CRC) foldAdd(b []byte) CRC {
	low, high := foldOnly(&b[0], len(b), uint64(c), &multipliers)
	return CRC(0).Add64(low).Add64(high)
}

// fold copies n bytes, and returns 16 that have their remainder.
//
//go:noescape
func fold(dst, src *byte, n int, crc uint64, k *[3][2]uint64) (low, high uint64)

// foldOnly is fold without the copy.
//
//go:noescape
func foldOnly(src *byte, n int, crc uint64, k *[3][2]uint64) (low, high uint64)

// wideCopy copies at least 512 bytes between slices of one length.
//
//go:noescape
func wideCopy(dst, src []byte)
