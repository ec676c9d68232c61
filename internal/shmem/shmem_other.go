//go:build !linux

package shmem

import (
	"os"
	"unsafe"
)

// New returns zeroed memory of size bytes rounded up to pages, and -1.
func New(_ string, size int) (mem []byte, fd int, err error) {
	size, page := RoundUp(size), os.Getpagesize()
	mem = make([]byte, size+page)
	skip := int(-uintptr(unsafe.Pointer(&mem[0])) & uintptr(page-1)) // heap objects do not move
	return mem[skip : skip+size : skip+size], -1, nil
}

// Unmap leaves the memory to the garbage collector.
func Unmap([]byte) {}

// Retire leaves the memory to the garbage collector.
func Retire([]byte) error { return nil }

// CloseFD does nothing: there is no descriptor.
func CloseFD(int) {}
