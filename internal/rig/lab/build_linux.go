package lab

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/verbena/verbena/internal/rig/lab/agent"
)

// Module is the import path of this module, for naming its packages.
const Module = "github.com/verbena/verbena"

// A Program is a Go program to build for the host and the guests.
type Program struct {
	// Package is an import path, or a directory relative to the test's.
	Package string
	// Dir is where to build, for a package of another module. Package is then
	// relative to it.
	Dir string
	// Test builds the package's test binary.
	Test bool
	Tags []string
	// Env is added to the environment of the go command.
	Env []string
	// Cgo allows cgo. Without it the binary is static.
	Cgo bool
}

// Build builds p, once in a run, and returns a path at which the host and any
// user in any guest can run it.
func Build(t testing.TB, p Program) string {
	t.Helper()
	path, err := p.build(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func (p Program) build(ctx context.Context) (string, error) {
	name, args := filepath.Base(p.Package), []string{"build"}
	if p.Test {
		name, args = name+".test", []string{"test", "-c", "-vet=off"}
	}
	if name == "." || name == ".." {
		name = "program"
	}
	return buildOnce(name, fmt.Sprint(p), func(path string) *exec.Cmd {
		args = append(args, "-buildvcs=false", "-ldflags=-s", "-tags="+strings.Join(p.Tags, ","), "-o", path, p.Package)
		cmd := exec.CommandContext(ctx, "go", args...)
		cmd.Dir = p.Dir
		cmd.Env = append(append(os.Environ(), p.Env...), "CGO_ENABLED=0")
		if p.Cgo {
			cmd.Env = append(cmd.Env, "CGO_ENABLED=1")
		}
		return cmd
	})
}

// BuildC is like [Build] for one C source file. The flags, such as -libverbs,
// follow the file on the compiler's command line.
func BuildC(t testing.TB, source string, flags ...string) string {
	t.Helper()
	name := strings.TrimSuffix(filepath.Base(source), ".c")
	path, err := buildOnce(name, fmt.Sprint(source, flags), func(path string) *exec.Cmd {
		return exec.CommandContext(t.Context(), "gcc", append([]string{"-O1", "-Wall", "-Werror", "-o", path, source}, flags...)...)
	})
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var buildMu sync.Mutex

// buildOnce gives each recipe a path of its own, because guests cache what they
// have read there.
func buildOnce(name, recipe string, compiler func(path string) *exec.Cmd) (string, error) {
	buildMu.Lock()
	defer buildMu.Unlock()
	path := filepath.Join(agent.BinDir, digest([]byte(recipe)), name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := requireMain(); err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	_, err := output(compiler(path))
	return path, err
}

func digest(b []byte) string {
	sum := sha256.Sum256(b)
	return fmt.Sprintf("%x", sum[:8])
}

// buildInit builds the guest's first process, to the same bytes in any checkout.
func buildInit(ctx context.Context) (string, error) {
	return buildOnce("guestinit", "guestinit", func(path string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -buildid=",
			"-o", path, Module+"/internal/rig/lab/guestinit")
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOARCH=amd64")
		return cmd
	})
}
