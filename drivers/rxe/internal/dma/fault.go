package dma

import (
	"encoding/binary"
	"runtime/debug"
	"unsafe"
)

// TryCopy is Copy for memory that may have been truncated, unmapped or protected
// since it was registered. It reports false if the copy faulted.
func TryCopy(dst, src []byte) (ok bool) {
	defer Recover(debug.SetPanicOnFault(true))
	Copy(dst, src)
	return true
}

// TryStore puts word in the 8 bytes of dst, and reports false if that faulted. If dst
// is aligned, a processor that loads it sees all of the word or none, and with it all
// that was copied before.
func TryStore(dst []byte, word uint64) (ok bool) {
	defer Recover(debug.SetPanicOnFault(true))
	at := unsafe.Pointer((*[8]byte)(dst)) // the conversion checks the length
	if uintptr(at)%8 == 0 {
		storeWord((*uint64)(at), word)
		return true
	}
	var bytes [8]byte
	binary.NativeEndian.PutUint64(bytes[:], word)
	Copy(dst, bytes[:])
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
