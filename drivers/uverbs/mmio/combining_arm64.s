#include "textflag.h"

#define OSHST $2
#define ST $14

TEXT ·Ring64(SB), NOSPLIT, $0-32
	MOVD  record+0(FP), R0
	MOVWU count+8(FP), R1
	MOVD  register+16(FP), R2
	MOVD  value+24(FP), R3
	DMB   OSHST
	MOVW  R1, (R0)
	DSB   ST
	MOVD  R3, (R2)
	DSB   ST
	RET

// All loads come first, so that nothing parts the stores that are to combine.
TEXT ·RingBlocks(SB), NOSPLIT, $0-56
	MOVD  record+0(FP), R0
	MOVWU count+8(FP), R1
	MOVD  register+16(FP), R2
	MOVD  first+24(FP), R3
	MOVD  start+32(FP), R4
	MOVD  last+40(FP), R5
	MOVD  n+48(FP), R6
	DMB   OSHST
	MOVW  R1, (R0)
	DSB   ST

block:
	LDP  0(R3), (R8, R9)
	LDP  16(R3), (R10, R11)
	LDP  32(R3), (R12, R13)
	LDP  48(R3), (R14, R15)
	MOVD R8, 0(R2)
	MOVD R9, 8(R2)
	MOVD R10, 16(R2)
	MOVD R11, 24(R2)
	MOVD R12, 32(R2)
	MOVD R13, 40(R2)
	MOVD R14, 48(R2)
	MOVD R15, 56(R2)
	ADD  $64, R2
	CMP  R5, R3
	ADD  $64, R3
	CSEL EQ, R4, R3, R3
	SUB  $1, R6
	CBNZ R6, block
	DSB  ST
	RET
