package run

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// elfFile returns the headers of a program that asks for the loader, if there is one.
func elfFile(t *testing.T, machine elf.Machine, loader string) string {
	const headerSize, segmentSize = 64, 56
	header := elf.Header64{
		Type: uint16(elf.ET_DYN), Machine: uint16(machine), Version: 1,
		Phoff: headerSize, Ehsize: headerSize, Phentsize: segmentSize, Phnum: 1,
	}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01") // 64 bits, little-endian, version 1
	segment := elf.Prog64{Type: uint32(elf.PT_INTERP), Off: headerSize + segmentSize, Filesz: uint64(len(loader) + 1)}
	if loader == "" {
		segment.Type = uint32(elf.PT_LOAD)
	}
	file, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		elf.Prog64
	}{header, segment})
	require.NoError(t, err)
	return string(file) + loader + "\x00"
}

func TestProgramsThatWouldNotLoadTheLibrariesAreRefused(t *testing.T) {
	native := architectures[runtime.GOARCH].machine
	for name, c := range map[string]struct{ file, refusal string }{
		"glibc":   {elfFile(t, native, "/lib64/ld-linux-x86-64.so.2"), ""},
		"script":  {"#!/bin/sh\n", ""},
		"static":  {elfFile(t, native, ""), "linked statically.*link it dynamically.*env static"},
		"musl":    {elfFile(t, native, "/lib/ld-musl-x86_64.so.1"), "musl.*build it against glibc"},
		"foreign": {elfFile(t, elf.EM_S390, "/lib/ld64.so.1"), "EM_S390.*build it for " + runtime.GOARCH},
	} {
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(path, []byte(c.file), 0o700))
		_, err := FindProgram(path)
		if c.refusal == "" {
			assert.NoError(t, err, name)
			continue
		}
		require.ErrorIs(t, err, ErrCannotRun, name)
		assert.Regexp(t, c.refusal, err.Error())
	}
}

func TestProgramsAreFoundAsByAShell(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dir := range []string{"a", "b", "a/dir"} {
		require.NoError(t, os.Mkdir(dir, 0o700))
	}
	for name, mode := range map[string]os.FileMode{"a/both": 0o600, "b/both": 0o700, "a/data": 0o600, "here": 0o700} {
		require.NoError(t, os.WriteFile(name, nil, mode))
	}
	t.Setenv("PATH", "a:b:")
	for name, want := range map[string]string{"both": "b/both", "here": "here", "./here": "./here"} {
		path, err := FindProgram(name)
		assert.NoError(t, err)
		assert.Equal(t, want, path)
	}
	for name, want := range map[string]error{
		"": ErrNotFound, "absent": ErrNotFound, "./absent": ErrNotFound, "dir": ErrNotFound,
		"data": ErrCannotRun, "a/data": ErrCannotRun, "a/dir": ErrCannotRun,
	} {
		_, err := FindProgram(name)
		assert.ErrorIs(t, err, want, name)
	}
}
