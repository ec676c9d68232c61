package run

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// architectures describes the programs that can load our libraries, by GOARCH.
var architectures = map[string]struct {
	machine elf.Machine
	loader  loader // where the ABI puts that of glibc
}{
	"amd64": {elf.EM_X86_64, "/lib64/ld-linux-x86-64.so.2"},
	"arm64": {elf.EM_AARCH64, "/lib/ld-linux-aarch64.so.1"},
}

// A loader is the path of a dynamic loader.
type loader string

func (l loader) isMusl() bool { return strings.HasPrefix(filepath.Base(string(l)), "ld-musl") }

// loaderOf returns the loader that a program asks for, or none if it is static.
func loaderOf(program *elf.File) loader {
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_INTERP {
			path, _ := io.ReadAll(io.LimitReader(segment.Open(), 4096)) // exec reports a damaged file
			return loader(strings.TrimRight(string(path), "\x00"))
		}
	}
	return ""
}

// findLoader returns the system's loader. It asks the shell first, because some
// distributions keep the loader elsewhere than the ABI says.
func findLoader() (loader, error) {
	arch, known := architectures[runtime.GOARCH]
	if !known {
		return "", errors.New("run needs amd64 or arm64, and this is " + runtime.GOARCH)
	}
	l := arch.loader
	if shell, err := elf.Open("/bin/sh"); err == nil {
		defer shell.Close()
		if shell.Machine == arch.machine {
			l = cmp.Or(loaderOf(shell), l)
		}
	}
	if l.isMusl() || !exists(string(l)) {
		return "", errors.New("this system has musl or no C library, and only glibc can load Verbena's libraries: " +
			"use an image such as Debian, Ubuntu or Fedora")
	}
	return l, nil
}

// checkLoads has the loader map the libraries in dir and check the versions that
// they need, as ldd does. None of their code runs.
func (l loader) checkLoads(ctx context.Context, dir string) error {
	for _, name := range []string{preloadFile, engineFile} {
		cmd := exec.CommandContext(ctx, string(l), "--list", filepath.Join(dir, name))
		cmd.Env = environWith([]Variable{{"LD_PRELOAD", ""}, {"LD_DEBUG", ""}})
		output, err := cmd.CombinedOutput()
		// A missing version is reported, but does not always fail the loader.
		for line := range strings.Lines(string(output)) {
			if strings.Contains(line, "not found") || strings.Contains(line, "error while loading") {
				return errors.New(strings.TrimSpace(line))
			}
		}
		if err != nil {
			return errors.New(name + ": " + err.Error())
		}
	}
	return nil
}
