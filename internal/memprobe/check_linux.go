package memprobe

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// Up to this size, faulting the pages in is cheaper than reading the list of mappings.
	smallSize = 256 << 10
	// The kernel holds up the process's mmap calls while it populates, so it gets this much at a time.
	populateStep = 16 << 20
)

// Check returns an error if reading mem, or writing it if writable is set, would
// fault. The error names the cause and wraps EFAULT, or ENOMEM if the system had
// no memory for the pages. What the kernel cannot tell is accepted.
//
// Check neither reads nor writes mem. It has the kernel fault in the pages of
// files and of shared memory, but not those of a large private anonymous range.
func Check(mem []byte, writable bool) error {
	if len(mem) == 0 {
		return nil
	}
	defer runtime.KeepAlive(mem)
	return newProbe(mem, writable).check()
}

// probe is one call of Check.
type probe struct {
	first      uintptr // the address of the first byte
	start, end uintptr // the pages
	writable   bool

	// What the system offers. Tests take these away.
	canPopulate bool
	mapsFile    string
}

func newProbe(mem []byte, writable bool) probe {
	first := uintptr(unsafe.Pointer(unsafe.SliceData(mem))) // only the kernel follows it
	mask := uintptr(os.Getpagesize() - 1)
	return probe{
		first:       first,
		start:       first &^ mask,
		end:         (first + uintptr(len(mem)) + mask) &^ mask,
		writable:    writable,
		canPopulate: canPopulate(),
		mapsFile:    "/proc/self/maps",
	}
}

// canPopulate tries the advice on a good page, because a kernel before 5.14
// answers it with the EINVAL that otherwise means a lack of rights. It tries a
// bad one too, because qemu-user reports success for any advice.
var canPopulate = sync.OnceValue(func() bool {
	page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(page) }() // cannot fail on a whole mapping
	return unix.Madvise(page, unix.MADV_POPULATE_READ) == nil && unix.Madvise(page, unix.MADV_POPULATE_WRITE) == nil &&
		unix.Mprotect(page, unix.PROT_NONE) == nil && unix.Madvise(page, unix.MADV_POPULATE_READ) != nil
})

func (p probe) check() error {
	small := p.end-p.start <= smallSize
	if small && p.canPopulate && p.advise(p.start, p.end) == 0 {
		return nil
	}
	// MS_ASYNC does nothing but look for holes.
	if _, _, errno := unix.Syscall(unix.SYS_MSYNC, p.start, p.end-p.start, unix.MS_ASYNC); errno == unix.ENOMEM {
		return fmt.Errorf("some of the memory is not mapped: %w", unix.EFAULT)
	}
	mappings := readMappings(p.mapsFile, p.start, p.end)
	for _, m := range mappings {
		if err := p.checkRights(m); err != nil {
			return err
		}
	}
	switch {
	case small:
		return p.populate(p.start, p.end)
	case len(mappings) == 0:
		// Without /proc, the two ends stand for the whole.
		page := uintptr(os.Getpagesize())
		if err := p.populate(p.start, p.start+page); err != nil {
			return err
		}
		return p.populate(p.end-page, p.end)
	}
	for _, m := range mappings {
		if m.anonymous {
			continue
		}
		if err := p.populate(m.start, m.end); err != nil {
			return err
		}
	}
	return nil
}

func (p probe) checkRights(m mapping) error {
	offset := max(m.start, p.first) - p.first
	switch {
	case p.writable && m.writable, !p.writable && m.readable:
		return nil
	case m.readable:
		return fmt.Errorf("the memory at offset %d is read-only, and the region may be written: %w", offset, unix.EFAULT)
	}
	return fmt.Errorf("the memory at offset %d is protected against reading: %w", offset, unix.EFAULT)
}

// populate faults in pages that are known to be mapped.
func (p probe) populate(start, end uintptr) error {
	for p.canPopulate && start < end {
		next := start + min(end-start, populateStep)
		switch errno := p.advise(start, next); errno {
		case unix.EINVAL:
			return fmt.Errorf("some of the memory is protected, read-only, or belongs to a device: %w", unix.EFAULT)
		case unix.EFAULT:
			return fmt.Errorf("some of the memory cannot be backed: it is past the end of its file, "+
				"the file system is full, or there are no huge pages: %w", errno)
		case unix.EHWPOISON:
			return fmt.Errorf("some of the memory has a hardware error: %w", unix.EFAULT)
		case unix.ENOMEM:
			return fmt.Errorf("the system has no pages for the memory: %w", errno)
		}
		start = next
	}
	return nil
}

// advise has the kernel take the faults that an access would, without the access.
func (p probe) advise(start, end uintptr) unix.Errno {
	advice := uintptr(unix.MADV_POPULATE_READ)
	if p.writable {
		advice = unix.MADV_POPULATE_WRITE
	}
	_, _, errno := unix.Syscall(unix.SYS_MADVISE, start, end-start, advice)
	return errno
}
