//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"fmt"
	"iter"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
)

var pageMask = uint64(os.Getpagesize() - 1)

// Memory is the address space of a program. Each call costs a system call. The
// program sees writes in the order of the calls, but the bytes of one call in any
// order, so what makes an entry valid goes in a call of its own.
type Memory struct {
	pid  int
	file *os.File
}

func openMemory(tid uint32) (*Memory, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", tid))
	if err != nil {
		return nil, err
	}
	m := new(Memory)
	_, rest, _ := strings.Cut(string(status), "\nTgid:")
	if _, err := fmt.Sscan(rest, &m.pid); err != nil {
		return nil, err
	}
	m.file, err = os.OpenFile(fmt.Sprintf("/proc/%d/mem", m.pid), os.O_RDWR, 0)
	return m, err
}

// Read fills b from addr. Its error is EFAULT, which a program that has just
// died also gives.
func (m *Memory) Read(addr uint64, b []byte) error {
	if _, err := m.file.ReadAt(b, int64(addr)); err != nil {
		return unix.EFAULT
	}
	return nil
}

// Write stores b at addr. Its error is that of Read.
func (m *Memory) Write(addr uint64, b []byte) error {
	if _, err := m.file.WriteAt(b, int64(addr)); err != nil {
		return unix.EFAULT
	}
	return nil
}

// Uint32 reads a word in the host's byte order.
func (m *Memory) Uint32(addr uint64) (value uint32, err error) {
	err = m.Read(addr, abi.Bytes(&value))
	return value, err
}

// SetUint32 writes a word in the host's byte order.
func (m *Memory) SetUint32(addr uint64, value uint32) error { return m.Write(addr, abi.Bytes(&value)) }

// Check returns the error that pinning the range would give.
func (m *Memory) Check(addr, length uint64, write bool) error {
	end := addr + length
	if length == 0 || end < addr {
		return unix.EINVAL
	}
	for area := range areas(m.pid) {
		if area.start <= addr && addr < area.end && area.readable && (area.writable || !write) {
			if addr = area.end; addr >= end {
				return nil
			}
		}
	}
	return unix.EFAULT
}

// area is a line of /proc/PID/maps.
type area struct {
	start, end, offset uint64
	readable, writable bool
	file               fileID
}

// areas lists the mappings of a process in order of address, and none if it has died.
func areas(pid int) iter.Seq[area] {
	hex := func(s string) uint64 {
		n, _ := strconv.ParseUint(s, 16, 64)
		return n
	}
	return func(yield func(area) bool) {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
		for line := range strings.Lines(string(text)) {
			fields := strings.Fields(line)
			start, end, _ := strings.Cut(fields[0], "-")
			major, minor, _ := strings.Cut(fields[3], ":")
			inode, _ := strconv.ParseUint(fields[4], 10, 64)
			if !yield(area{
				start: hex(start), end: hex(end), offset: hex(fields[2]),
				readable: fields[1][0] == 'r', writable: fields[1][1] == 'w',
				file: fileID{unix.Mkdev(uint32(hex(major)), uint32(hex(minor))), inode},
			}) {
				return
			}
		}
	}
}
