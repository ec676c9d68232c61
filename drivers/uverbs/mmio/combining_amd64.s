#include "textflag.h"

// Write-combining stores are not ordered with any others, so they need a fence
// on both sides.

TEXT ·Ring64(SB), NOSPLIT, $0-32
	MOVQ record+0(FP), AX
	MOVL count+8(FP), BX
	MOVQ register+16(FP), DI
	MOVQ value+24(FP), DX
	MOVL BX, (AX)
	SFENCE
	MOVQ DX, (DI)
	SFENCE
	RET

#define COPY(offset) MOVQ offset(SI), DX; MOVQ DX, offset(DI)

TEXT ·RingBlocks(SB), NOSPLIT, $0-56
	MOVQ record+0(FP), AX
	MOVL count+8(FP), BX
	MOVQ register+16(FP), DI
	MOVQ first+24(FP), SI
	MOVQ start+32(FP), R8
	MOVQ last+40(FP), R9
	MOVQ n+48(FP), CX
	MOVL BX, (AX)
	SFENCE

block:
	COPY(0)
	COPY(8)
	COPY(16)
	COPY(24)
	COPY(32)
	COPY(40)
	COPY(48)
	COPY(56)
	ADDQ    $64, DI
	CMPQ    SI, R9
	LEAQ    64(SI), SI
	CMOVQEQ R8, SI
	DECQ    CX
	JNZ     block
	SFENCE
	RET
