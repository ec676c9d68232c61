package pinning

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const readWrite = unix.PROT_READ | unix.PROT_WRITE

// stash is a mapping that holds pages which the program has given up.
type stash struct {
	start  uintptr
	origin mapping // where the program had them
	how    method
	users  int // spans, and the Change that made it
}

type method uint8

const (
	aliased method = iota // shared pages are mapped a second time
	moved                 // private ones leave an empty mapping behind
	copied
	returned // moved ones have been put back
)

// Stashes lie far from where the kernel puts mappings. It would otherwise choose an
// address that the program has just unmapped, and may mean to map again.
const stashBase, stashRoom uint64 = 42 << 40, 1 << 40

// newStash keeps the pages of m, and leaves their addresses mapped. It returns nil if
// it cannot.
func (t *Table) newStash(m mapping, mustCopy bool) *stash {
	hint := uintptr(stashBase + t.stashed%stashRoom)
	t.stashed += uint64(m.size())
	mem, err := unix.MmapPtr(-1, 0, unsafe.Add(nil, hint), m.size(), readWrite, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return nil
	}
	s := &stash{start: uintptr(mem), origin: m, users: 1}
	if !mustCopy && s.remap() {
		// A shared file may have been opened only for reading.
		if protect(s.start, m.size(), readWrite) != nil {
			_ = protect(s.start, m.size(), unix.PROT_READ) // or else requests fail
		}
		return s
	}
	if !mustCopy {
		// Linux before 5.7 cannot move pages so, and none can move huge ones. The attempt
		// may have unmapped its target, so the copy gets another.
		s.release()
		return t.newStash(m, true)
	}
	s.how = copied
	if !transfer(bytesAt(s.start, m.size()), m.start, reading, m.rights&unix.PROT_READ == 0) {
		s.release()
		return nil
	}
	return s
}

func (s *stash) remap() bool {
	m := s.origin
	if m.shared {
		s.how = aliased
		return remap(m.start, 0, s.start, m.size(), 0)
	}
	s.how = moved
	return remap(m.start, m.size(), s.start, m.size(), unix.MREMAP_DONTUNMAP)
}

func remap(from, oldSize, to, size, flags uintptr) bool {
	_, _, errno := unix.Syscall6(unix.SYS_MREMAP, from, oldSize, size, unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED|flags, to, 0)
	return errno == 0
}

// putBack gives the program its pages again, after its call has failed.
func (s *stash) putBack() {
	m := s.origin
	if s.how == aliased {
		return
	}
	if s.how == moved && protect(s.start, m.size(), m.rights) == nil && remap(s.start, m.size(), m.start, m.size(), 0) {
		s.how = returned
		return
	}
	transfer(bytesAt(s.start, m.size()), m.start, writing, m.rights&unix.PROT_WRITE == 0)
}

// release ends one use of the stash, which may be nil.
func (s *stash) release() {
	if s == nil {
		return
	}
	s.users--
	if s.users == 0 && s.how != returned {
		_, _, _ = unix.Syscall(unix.SYS_MUNMAP, s.start, s.origin.size(), 0) // a whole mapping can always go
	}
}

func protect(start, size uintptr, rights int) error {
	return unix.Mprotect(bytesAt(start, size), rights)
}
