#include "textflag.h"

// A device is in the outer shareable domain.
#define OSHLD $1
#define OSHST $2
#define OSH $3

TEXT ·ToDevice(SB), NOSPLIT, $0-0
	DMB OSHST
	RET

TEXT ·FromDevice(SB), NOSPLIT, $0-0
	DMB OSHLD
	RET

TEXT ·Publish32(SB), NOSPLIT, $0-12
	MOVD  p+0(FP), R0
	MOVWU value+8(FP), R1
	DMB   OSH
	MOVW  R1, (R0)
	RET

TEXT ·Observe32(SB), NOSPLIT, $0-12
	MOVD  p+0(FP), R0
	MOVWU (R0), R1
	DMB   OSHLD
	MOVW  R1, ret+8(FP)
	RET

TEXT ·Store32(SB), NOSPLIT, $0-12
	MOVD  register+0(FP), R0
	MOVWU value+8(FP), R1
	DMB   OSHST
	MOVW  R1, (R0)
	RET
