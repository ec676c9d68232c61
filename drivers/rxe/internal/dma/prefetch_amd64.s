#include "textflag.h"

// func PrefetchWrite(first *byte, lines int)
TEXT ·PrefetchWrite(SB), NOSPLIT, $0-16
	MOVQ first+0(FP), AX
	MOVQ lines+8(FP), CX

next:
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX), which the assembler lacks
	ADDQ $64, AX
	DECQ CX
	JG   next
	RET

// func PrefetchRead(first *byte, lines int)
TEXT ·PrefetchRead(SB), NOSPLIT, $0-16
	MOVQ first+0(FP), AX
	MOVQ lines+8(FP), CX

next:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	DECQ       CX
	JG         next
	RET
