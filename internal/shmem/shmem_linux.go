package shmem

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/ownfd"
)

// New returns zeroed memory of size bytes rounded up to pages, and its
// descriptor, which the caller closes. The size is sealed, because shrinking the
// file would turn every access by a process that maps it into a SIGBUS.
func New(name string, size int) (mem []byte, fd int, err error) {
	size = RoundUp(size)
	fd, err = newSealed(name, int64(size))
	if err != nil {
		return nil, -1, err
	}
	mem, err = mapShared(fd, 0, size, readWrite)
	if err != nil {
		CloseFD(fd)
		return nil, -1, fmt.Errorf("map %d bytes: %w", size, err)
	}
	return mem, fd, nil
}

// newSealed returns a sparse memfd whose size cannot change.
func newSealed(name string, size int64) (int, error) {
	fd, err := ownfd.Keep(unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING))
	if err != nil {
		return -1, fmt.Errorf("memfd_create: %w", err)
	}
	err = unix.Ftruncate(fd, size)
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		CloseFD(fd)
		return -1, fmt.Errorf("make a memfd of %d bytes: %w", size, err)
	}
	return fd, nil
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
	if _, err := checkForeign(fd, offset, size); err != nil {
		return nil, err
	}
	return mapShared(fd, offset, RoundUp(size), prot)
}

// checkForeign refuses a file whose owner could make an access raise SIGBUS.
func checkForeign(fd int, offset int64, size int) (st unix.Stat_t, err error) {
	if seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0); err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return st, errors.New("shared memory is not a memfd that is sealed against shrinking")
	}
	// The other kind of memfd is on hugetlbfs. No seal on its size stops its owner
	// from punching a hole, which the system may have no huge page to fill.
	var fs unix.Statfs_t
	if err := unix.Fstatfs(fd, &fs); err != nil {
		return st, fmt.Errorf("fstatfs: %w", err)
	}
	if uint32(fs.Type) == unix.HUGETLBFS_MAGIC {
		return st, errors.New("shared memory is made of huge pages, so an access could fault")
	}
	if err := unix.Fstat(fd, &st); err != nil {
		return st, fmt.Errorf("fstat: %w", err)
	}
	if offset < 0 || size <= 0 || offset > st.Size || int64(size) > st.Size-offset {
		return st, fmt.Errorf("shared memory has %d bytes, so none are at %d+%d", st.Size, offset, size)
	}
	return st, nil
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

// mapOver replaces the mapping of mem in one step, so that no access to it can
// fault meanwhile. The kernel frees the page tables that served only mem, which
// MADV_DONTNEED does only since Linux 6.14, and then only on the lowest level.
func mapOver(mem []byte, fd int, offset int64, prot, flags int) error {
	_, err := unix.MmapPtr(fd, offset, unsafe.Pointer(unsafe.SliceData(mem)), uintptr(len(mem)), prot, flags|unix.MAP_FIXED)
	return err
}

const anonymous = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE

// retire turns mem into private zero pages, so that a stale slice neither faults
// nor reaches a file. Retired neighbours merge into one mapping.
func retire(mem []byte) error { return mapOver(mem, -1, 0, readWrite, anonymous) }

// CloseFD closes a descriptor from New.
func CloseFD(fd int) { _ = unix.Close(fd) }

// DescriptorsIn returns those that the control messages of a Unix socket have brought.
func DescriptorsIn(oob []byte) (fds []int) {
	messages, _ := unix.ParseSocketControlMessage(oob) // the kernel wrote it
	for i := range messages {
		rights, _ := unix.ParseUnixRights(&messages[i]) // other kinds have none
		for _, fd := range rights {
			fds = append(fds, ownfd.Move(fd))
		}
	}
	return fds
}
