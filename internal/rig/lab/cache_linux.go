package lab

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Cached returns the directory called name in the lab's cache. If there is
// none, fill makes its contents, in an empty directory that is renamed once
// fill has succeeded. Concurrent callers, in any process, wait for one fill.
// The name must change whenever the contents should.
func Cached(name string, fill func(dir string) error) (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(base, "verbena-lab", name)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil { // left by a run that was killed
		return "", err
	}
	if err := os.Mkdir(partial, 0o755); err != nil {
		return "", err
	}
	defer discard(partial)
	if err := fill(partial); err != nil {
		return "", fmt.Errorf("making %s: %w", dir, err)
	}
	return dir, os.Rename(partial, dir)
}

// Download unpacks Debian packages, each NAME or NAME=VERSION, into dir without
// installing them. It needs the network, so it belongs in [Options.Prepare].
func Download(ctx context.Context, dir string, packages ...string) error {
	scratch, err := os.MkdirTemp(dir, "download")
	if err != nil {
		return err
	}
	defer discard(scratch)
	if _, err := tool(ctx, scratch, "apt-get", append([]string{"-qq", "download"}, packages...)...); err != nil {
		return err
	}
	archives, err := os.ReadDir(scratch)
	if err != nil {
		return err
	}
	for _, a := range archives {
		if _, err := tool(ctx, "", "dpkg-deb", "--extract", filepath.Join(scratch, a.Name()), dir); err != nil {
			return err
		}
	}
	return nil
}

// discard removes a directory. Failing to costs only space.
func discard(dir string) { _ = os.RemoveAll(dir) }

// tool runs a program of the host in dir and returns its standard output.
func tool(ctx context.Context, dir, name string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	return output(cmd)
}

func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, stderr.Bytes())
	}
	return out, nil
}
