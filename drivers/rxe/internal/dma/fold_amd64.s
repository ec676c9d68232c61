#include "textflag.h"

// sum = sum * k ^ next, in each lane of 16 bytes. 0x96 is the XOR of three.
#define FOLD(k, sum, next, spare) \
	VPCLMULQDQ $0x00, k, sum, spare \
	VPCLMULQDQ $0x11, k, sum, sum \
	VPTERNLOGQ $0x96, next, spare, sum

#define LOAD(a, b, c, d) \
	VMOVDQU64 0(SI), a \
	VMOVDQU64 64(SI), b \
	VMOVDQU64 128(SI), c \
	VMOVDQU64 192(SI), d \
	ADDQ $256, SI

#define STORE(a, b, c, d) \
	VMOVDQU64 a, 0(DI) \
	VMOVDQU64 b, 64(DI) \
	VMOVDQU64 c, 128(DI) \
	VMOVDQU64 d, 192(DI) \
	ADDQ $256, DI

// Folds Z4-Z7 into Z0-Z3, by the multipliers in Z12.
#define FOLD_BLOCK \
	FOLD(Z12, Z0, Z4, Z8) \
	FOLD(Z12, Z1, Z5, Z9) \
	FOLD(Z12, Z2, Z6, Z10) \
	FOLD(Z12, Z3, Z7, Z11)

// Folds Z0-Z3 into X0, by the multipliers at AX.
#define NARROW \
	VBROADCASTI32X4 16(AX), Z12 \
	FOLD(Z12, Z0, Z1, Z8) \
	FOLD(Z12, Z0, Z2, Z8) \
	FOLD(Z12, Z0, Z3, Z8) \
	VEXTRACTI32X4 $1, Z0, X1 \
	VEXTRACTI32X4 $2, Z0, X2 \
	VEXTRACTI32X4 $3, Z0, X3 \
	VMOVDQU 32(AX), X12 \
	FOLD(X12, X0, X1, X8) \
	FOLD(X12, X0, X2, X8) \
	FOLD(X12, X0, X3, X8)

// PREFETCHW 1024+offset(DI), which Go's assembler lacks. A prefetch cannot fault.
#define PREFETCH(offset) BYTE $0x0f; BYTE $0x0d; BYTE $0x8f; LONG $(1024+offset)

// func fold(dst, src *byte, n int, crc uint64, k *[3][2]uint64) (low, high uint64)
TEXT ·fold(SB), NOSPLIT, $0-56
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	MOVQ k+32(FP), AX
	LOAD(Z0, Z1, Z2, Z3)
	STORE(Z0, Z1, Z2, Z3)
	VMOVQ crc+24(FP), X4
	VPXORQ Z4, Z0, Z0
	VBROADCASTI32X4 0(AX), Z12
	JMP next

block:
	LOAD(Z4, Z5, Z6, Z7)
	STORE(Z4, Z5, Z6, Z7)
	FOLD_BLOCK

next:
	SUBQ $256, CX
	JNZ  block
	NARROW
	VMOVQ   X0, low+40(FP)
	VPEXTRQ $1, X0, high+48(FP)
	VZEROUPPER
	RET

// func foldOnly(src *byte, n int, crc uint64, k *[3][2]uint64) (low, high uint64)
TEXT ·foldOnly(SB), NOSPLIT, $0-48
	MOVQ src+0(FP), SI
	MOVQ n+8(FP), CX
	MOVQ k+24(FP), AX
	LOAD(Z0, Z1, Z2, Z3)
	VMOVQ crc+16(FP), X4
	VPXORQ Z4, Z0, Z0
	VBROADCASTI32X4 0(AX), Z12
	JMP next

block:
	LOAD(Z4, Z5, Z6, Z7)
	FOLD_BLOCK

next:
	SUBQ $256, CX
	JNZ  block
	NARROW
	VMOVQ   X0, low+32(FP)
	VPEXTRQ $1, X0, high+40(FP)
	VZEROUPPER
	RET

// func wideCopy(dst, src []byte)
//
// The first line and the last block overlap their neighbours, so that all stores
// between them are aligned. Stores go upwards, and the last byte lands last.
TEXT ·wideCopy(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ src_base+24(FP), SI
	MOVQ dst_len+8(FP), CX
	LEAQ -256(DI)(CX*1), DX
	LEAQ -256(SI)(CX*1), BX
	VMOVDQU64 (SI), Z0
	VMOVDQU64 Z0, (DI)
	MOVQ DI, AX
	NEGQ AX
	ANDQ $63, AX
	ADDQ AX, DI
	ADDQ AX, SI

block:
	PREFETCH(0); PREFETCH(64); PREFETCH(128); PREFETCH(192)
	LOAD(Z0, Z1, Z2, Z3)
	STORE(Z0, Z1, Z2, Z3)
	CMPQ DI, DX
	JB   block
	MOVQ DX, DI
	MOVQ BX, SI
	LOAD(Z0, Z1, Z2, Z3)
	STORE(Z0, Z1, Z2, Z3)
	VZEROUPPER
	RET
