package pinning

import (
	"bufio"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// self is this process in /proc, even after its first thread has ended.
const self = "/proc/thread-self/"

func pageDown(addr uintptr) uintptr { return addr &^ uintptr(os.Getpagesize()-1) }
func pageUp(addr uintptr) uintptr   { return pageDown(addr + uintptr(os.Getpagesize()-1)) }

// bytesAt is for addresses outside the Go heap.
func bytesAt(start, size uintptr) []byte { return unsafe.Slice((*byte)(unsafe.Add(nil, start)), size) }

type direction bool

const (
	reading direction = false
	writing direction = true
)

// transfer copies between b and the memory at addr, and reports whether it could.
func transfer(b []byte, addr uintptr, way direction, protected bool) (ok bool) {
	if protected {
		return transferByKernel(b, addr, way)
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }() // only a fault can panic here
	if mem := bytesAt(addr, uintptr(len(b))); way == writing {
		copy(mem, b)
	} else {
		copy(b, mem)
	}
	return true
}

// transferByKernel goes past the protection of private pages, as a debugger does.
func transferByKernel(b []byte, addr uintptr, way direction) bool {
	mem, err := os.OpenFile(self+"mem", os.O_RDWR, 0)
	if err != nil {
		return transfer(b, addr, way, false)
	}
	defer mem.Close()
	if way == writing {
		_, err = mem.WriteAt(b, int64(addr))
	} else {
		_, err = mem.ReadAt(b, int64(addr))
	}
	return err == nil
}

// mapping is a part of a line of the process's maps.
type mapping struct {
	start, end uintptr
	rights     int
	shared     bool
	fileStart  uintptr // where the file would start if all of it were mapped
	path       string
}

func (m mapping) size() uintptr { return m.end - m.start }

// readMappings returns the mappings between two addresses, cut to fit. Without /proc
// it returns none.
func readMappings(start, end uintptr) []mapping {
	file, err := os.Open(self + "maps")
	if err != nil {
		return nil
	}
	defer file.Close()
	var found []mapping
	for lines := bufio.NewScanner(file); lines.Scan(); {
		// Most lines lie below start, and need no more than this.
		bounds, rest, _ := strings.Cut(lines.Text(), " ")
		from, to, _ := strings.Cut(bounds, "-")
		m := mapping{start: parseHex(from), end: parseHex(to)}
		if m.start >= end {
			break
		}
		if m.end > start && m.describe(strings.Fields(rest)) {
			m.start = max(m.start, start)
			m.end = min(m.end, end)
			found = append(found, m)
		}
	}
	return found
}

func parseHex(text string) uintptr {
	n, _ := strconv.ParseUint(text, 16, strconv.IntSize) // the kernel wrote it
	return uintptr(n)
}

// describe reads "RIGHTS OFFSET DEVICE INODE [PATH]".
func (m *mapping) describe(fields []string) bool {
	if len(fields) < 4 || len(fields[0]) != 4 {
		return false
	}
	for i, right := range []int{unix.PROT_READ, unix.PROT_WRITE, unix.PROT_EXEC} {
		if fields[0][i] != '-' {
			m.rights |= right
		}
	}
	m.shared = fields[0][3] == 's'
	m.fileStart = m.start - parseHex(fields[1])
	m.path = strings.Join(fields[4:], " ")
	return true
}

// segmentAt returns the mappings of the System V segment that was attached at start.
func segmentAt(start uintptr, mappings []mapping) []mapping {
	return slices.DeleteFunc(mappings, func(m mapping) bool { return m.fileStart != start || !strings.HasPrefix(m.path, "/SYSV") })
}
