#include "textflag.h"

// sum = sum * k ^ next, in each lane of 16 bytes. 0x96 is the XOR of three.
#define FOLD(k, sum, next, spare) \
	VPCLMULQDQ $0x00, k, sum, spare \
	VPCLMULQDQ $0x11, k, sum, sum \
	VPTERNLOGQ $0x96, next, spare, sum

#define MOVE(a, b, c, d) \
	VMOVDQU64 0(SI), a \
	VMOVDQU64 64(SI), b \
	VMOVDQU64 128(SI), c \
	VMOVDQU64 192(SI), d \
	VMOVDQU64 a, 0(DI) \
	VMOVDQU64 b, 64(DI) \
	VMOVDQU64 c, 128(DI) \
	VMOVDQU64 d, 192(DI) \
	ADDQ $256, SI \
	ADDQ $256, DI

// func fold(dst, src *byte, n int, crc uint64, k *[3][2]uint64) (low, high uint64)
TEXT ·fold(SB), NOSPLIT, $0-56
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	MOVQ k+32(FP), AX
	MOVE(Z0, Z1, Z2, Z3)
	VMOVQ crc+24(FP), X4
	VPXORQ Z4, Z0, Z0
	VBROADCASTI32X4 0(AX), Z12
	JMP next

block:
	MOVE(Z4, Z5, Z6, Z7)
	FOLD(Z12, Z0, Z4, Z8)
	FOLD(Z12, Z1, Z5, Z9)
	FOLD(Z12, Z2, Z6, Z10)
	FOLD(Z12, Z3, Z7, Z11)

next:
	SUBQ $256, CX
	JNZ  block

	VBROADCASTI32X4 16(AX), Z12
	FOLD(Z12, Z0, Z1, Z8)
	FOLD(Z12, Z0, Z2, Z8)
	FOLD(Z12, Z0, Z3, Z8)
	VEXTRACTI32X4 $1, Z0, X1
	VEXTRACTI32X4 $2, Z0, X2
	VEXTRACTI32X4 $3, Z0, X3
	VMOVDQU 32(AX), X12
	FOLD(X12, X0, X1, X8)
	FOLD(X12, X0, X2, X8)
	FOLD(X12, X0, X3, X8)
	VMOVQ   X0, low+40(FP)
	VPEXTRQ $1, X0, high+48(FP)
	VZEROUPPER
	RET
