#include "textflag.h"

// On amd64, stores to cached and uncached memory stay in order, and so do loads
// from cached memory. The call itself stops the compiler.

TEXT ·ToDevice(SB), NOSPLIT, $0-0
	RET

TEXT ·FromDevice(SB), NOSPLIT, $0-0
	LFENCE
	RET

TEXT ·Publish32(SB), NOSPLIT, $0-12
	MOVQ p+0(FP), AX
	MOVL value+8(FP), BX
	MOVL BX, (AX)
	RET

TEXT ·Observe32(SB), NOSPLIT, $0-12
	MOVQ p+0(FP), AX
	MOVL (AX), AX
	LFENCE
	MOVL AX, ret+8(FP)
	RET

TEXT ·Store32(SB), NOSPLIT, $0-12
	MOVQ register+0(FP), AX
	MOVL value+8(FP), BX
	MOVL BX, (AX)
	RET
