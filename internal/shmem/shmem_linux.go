package shmem

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// New returns zeroed memory of size bytes rounded up to pages, and its
// descriptor, which the caller closes. The size is sealed, because shrinking the
// file would turn every access by a process that maps it into a SIGBUS.
func New(name string, size int) (mem []byte, fd int, err error) {
	size = RoundUp(size)
	if fd, err = unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING); err != nil {
		return nil, -1, fmt.Errorf("memfd_create: %w", err)
	}
	if err = unix.Ftruncate(fd, int64(size)); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err == nil {
		mem, err = mapShared(fd, 0, size, readWrite)
	}
	if err != nil {
		CloseFD(fd)
		return nil, -1, fmt.Errorf("map %d bytes: %w", size, err)
	}
	return mem, fd, nil
}

// Map maps size bytes, rounded up to pages, of a descriptor that came from
// another process, once it is sure that no access can fault.
func Map(fd int, offset int64, size int) ([]byte, error) {
	return mapForeign(fd, offset, size, readWrite)
}

// MapReadOnly is Map for memory that must not be written.
func MapReadOnly(fd int, offset int64, size int) ([]byte, error) {
	return mapForeign(fd, offset, size, unix.PROT_READ)
}

const readWrite = unix.PROT_READ | unix.PROT_WRITE

func mapForeign(fd int, offset int64, size, prot int) ([]byte, error) {
	if seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0); err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return nil, errors.New("shared memory is not a memfd that is sealed against shrinking")
	}
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return nil, fmt.Errorf("fstat: %w", err)
	}
	if offset < 0 || size <= 0 || offset > st.Size || int64(size) > st.Size-offset {
		return nil, fmt.Errorf("shared memory has %d bytes, so none are at %d+%d", st.Size, offset, size)
	}
	return mapShared(fd, offset, RoundUp(size), prot)
}

func mapShared(fd int, offset int64, size, prot int) ([]byte, error) {
	p, err := unix.MmapPtr(fd, offset, nil, uintptr(size), prot, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("mmap: %w", err)
	}
	return unsafe.Slice((*byte)(p), size), nil // the mapping is size bytes long
}

// Unmap frees memory from New or Map. Nothing may refer to it afterwards.
func Unmap(mem []byte) {
	_ = unix.MunmapPtr(unsafe.Pointer(unsafe.SliceData(mem)), uintptr(cap(mem))) // cannot fail on a whole mapping
}

// Retire frees memory from New or Map but keeps its addresses, as private zero
// pages, so that a stale slice cannot fault.
func Retire(mem []byte) error {
	_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(unsafe.SliceData(mem)), uintptr(cap(mem)),
		readWrite, unix.MAP_FIXED|unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	return err
}

// CloseFD closes a descriptor from New.
func CloseFD(fd int) { _ = unix.Close(fd) }
