package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
)

// Exec replaces this process with the program at path, so that signals and the
// exit status need no passing on. args[0] is the program's name. It returns only
// if it fails.
func Exec(ctx context.Context, path string, args []string, variables []Variable) error {
	env := environWith(variables)
	restoreSignals()
	if err := ctx.Err(); err != nil {
		return err
	}
	// Unlike a bare execve, this restores the RLIMIT_NOFILE that Go has raised.
	err := syscall.Exec(path, args, env)
	if errors.Is(err, syscall.ENOEXEC) && isText(path) {
		err = syscall.Exec("/bin/sh", append([]string{"sh", path}, args[1:]...), env)
	}
	if errors.Is(err, syscall.ENOENT) {
		return fmt.Errorf("%s: its interpreter: %w", path, ErrNotFound)
	}
	return fmt.Errorf("%w %s: %w", ErrCannotRun, path, err)
}

// isText reports whether a shell would take the file for a script that lacks "#!".
func isText(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	start, err := io.ReadAll(io.LimitReader(f, 128))
	return err == nil && !slices.Contains(start, 0)
}
