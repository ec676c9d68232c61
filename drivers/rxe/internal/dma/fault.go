package dma

import "runtime/debug"

// TryCopy is Copy for memory that may have been truncated, unmapped or protected
// since it was registered. It reports false if the copy faulted.
func TryCopy(dst, src []byte) (ok bool) {
	defer Recover(debug.SetPanicOnFault(true))
	Copy(dst, src)
	return true
}

// Recover makes a function return, where a memory fault would end the process:
//
//	defer dma.Recover(debug.SetPanicOnFault(true))
//
// Any other panic goes on.
func Recover(panicOnFault bool) {
	debug.SetPanicOnFault(panicOnFault)
	if cause := recover(); cause != nil {
		if _, isFault := cause.(interface{ Addr() uintptr }); !isFault {
			panic(cause)
		}
	}
}
