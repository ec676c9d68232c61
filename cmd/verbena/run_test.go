package main

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// What needs the libraries is tested in internal/rig/interop/cprograms.

func TestRunUsage(t *testing.T) {
	for line, message := range map[string]string{
		"run":                    "name a program",
		"run --env sh":           "--env=FORMAT",
		"run --env=csh":          "plain, sh and dockerfile",
		"run --install=":         "needs a directory",
		"run --plugin p -- true": "cannot reach the program's memory",
	} {
		o := runVerbena(t, strings.Fields(line)...)
		assert.Equal(t, statusUsage, o.status, line)
		assert.Contains(t, o.stderr, message)
	}
}

func TestRunRefusesBeforeItBuilds(t *testing.T) {
	if runtime.GOOS != "linux" {
		assert.Contains(t, runVerbena(t, "run", "true").stderr, "needs Linux")
		return
	}
	t.Setenv("PATH", t.TempDir()) // a build would fail with another status
	for _, c := range []struct {
		line    string
		status  int
		message string
	}{
		{"run absent --colour --env", statusNotFound, "absent: command not found"},
		{"run -- --env", statusNotFound, "--env: command not found"},
		{"run /", statusCannotRun, "is a directory"},
		{"run --env -d rxe:loss=2", statusUsage, "a share from 0 to 1"},
		{"run --env -d rxe:los=0.1", statusUsage, `unknown option "los"`},
		{"run --env -d absent0", statusUsage, "no such device"},
		{"run --env -d absent:", statusUsage, "the drivers are mlx, pvrdma, rxe"},
		{"run --env -d ibverbs:mlx5_0", statusUsage, "the library that verbena run replaces"},
		{"run --env -d plugin:x", statusUsage, "another process"},
		{"-d umad: run --env", statusUsage, "has no verbs"},
	} {
		o := runVerbena(t, strings.Fields(c.line)...)
		assert.Equal(t, c.status, o.status, c.line)
		assert.Contains(t, o.stderr, c.message)
		assert.Empty(t, o.stdout)
	}
}
