//go:build linux

// Package sysfs makes the files in /sys and /dev by which the kernel would show a
// device. Nothing is on disk: [Open] returns a sealed memory file with the contents of
// the moment, which ../preload/files.c and directories.c pass off as the real one.
//
// Such a file tells what it stands for, in whichever process has it:
//
//   - Its name is "verbena:" and the path.
//   - It has the sticky bit. It is a directory if it is also set-user-ID, since a system
//     may forbid executable memory files, and a character device if it is writable.
//   - The nanoseconds of its modification time are its inode number.
//   - A directory has a line for each entry: "d", "c" or "-", a space and the name.
package sysfs

import (
	"fmt"
	"hash/crc32"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A node is one of the types below.
type node any

type (
	directory map[string]node
	// lazy is a node that is made only if a path leads to it or through it.
	lazy struct {
		kind byte // as in a directory's lines
		make func() (node, error)
	}
	text       string
	charDevice struct{}
)

func lazyDirectory(build func() (directory, error)) lazy {
	return lazy{'d', func() (node, error) { return build() }}
}

// Open is as open(2), for an absolute path. One that ".." leads out of the device's
// files is opened for real.
func Open(device *Device, name string, flags int) (int, error) {
	if strings.HasSuffix(name, "/") || strings.HasSuffix(name, "/.") {
		flags |= unix.O_DIRECTORY
	}
	name = path.Clean(name)
	for root, top := range device.roots() {
		rest, ok := strings.CutPrefix(name+"/", root+"/")
		if !ok {
			continue
		}
		found, err := walk(top, rest)
		if err != nil {
			return -1, err
		}
		return open(found, name, flags)
	}
	return unix.Open(name, flags&^unix.O_CREAT, 0)
}

// walk follows a path in which each name ends with a slash.
func walk(from node, rest string) (node, error) {
	if later, ok := from.(lazy); ok {
		var err error
		from, err = later.make()
		if err != nil {
			return nil, err
		}
	}
	if rest == "" {
		return from, nil
	}
	entries, ok := from.(directory)
	if !ok {
		return nil, unix.ENOTDIR
	}
	name, rest, _ := strings.Cut(rest, "/")
	next, ok := entries[name]
	if !ok {
		return nil, unix.ENOENT
	}
	return walk(next, rest)
}

func open(found node, name string, flags int) (int, error) {
	writes := flags&unix.O_ACCMODE != unix.O_RDONLY
	if entries, ok := found.(directory); ok {
		if writes {
			return -1, unix.EISDIR
		}
		return memoryFile(name, entries.lines(), unix.S_ISUID|0o444, flags)
	}
	if flags&unix.O_DIRECTORY != 0 {
		return -1, unix.ENOTDIR
	}
	contents, ok := found.(text)
	if !ok {
		return memoryFile(name, "", 0o666, flags)
	}
	if writes {
		return -1, unix.EACCES
	}
	return memoryFile(name, string(contents)+"\n", 0o444, flags)
}

func (d directory) lines() string {
	var lines strings.Builder
	lines.WriteString("d .\nd ..\n")
	for _, name := range slices.Sorted(maps.Keys(d)) {
		kind := byte('-')
		switch entry := d[name].(type) {
		case directory:
			kind = 'd'
		case charDevice:
			kind = 'c'
		case lazy:
			kind = entry.kind
		}
		fmt.Fprintf(&lines, "%c %s\n", kind, name)
	}
	return lines.String()
}

var started = time.Now().Unix()

func memoryFile(name, contents string, mode uint32, flags int) (int, error) {
	options := unix.MFD_ALLOW_SEALING
	if flags&unix.O_CLOEXEC != 0 {
		options |= unix.MFD_CLOEXEC
	}
	fd, err := unix.MemfdCreate("verbena:"+name, options)
	if err != nil {
		return -1, err
	}
	if err := fill(fd, name, contents, mode); err != nil {
		_ = unix.Close(fd) // the first error tells more
		return -1, err
	}
	return fd, nil
}

func fill(fd int, name, contents string, mode uint32) error {
	if _, err := unix.Pwrite(fd, []byte(contents), 0); err != nil {
		return err
	}
	if err := unix.Fchmod(fd, unix.S_ISVTX|mode); err != nil {
		return err
	}
	inode := 1 + int64(crc32.ChecksumIEEE([]byte(name)))%(1e9-1)
	if err := setTimes(fd, unix.NsecToTimespec(started*1e9+inode)); err != nil {
		return err
	}
	_, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK)
	return err
}

// setTimes is futimens, which package unix lacks.
func setTimes(fd int, to unix.Timespec) error {
	times := [2]unix.Timespec{to, to}
	// The pointer is converted within the call, which keeps it valid.
	_, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
