package main

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/rig/lab/agent"
)

const tempDir = "/run/tmp"

func mount(source, target, fstype string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(source, target, fstype, flags, options); err != nil {
		return fmt.Errorf("mounting %s on %s: %w", source, target, err)
	}
	return nil
}

// enterHostRoot makes the host's root file system this process's root, with
// the guest's own /proc, /sys, /dev and /run.
func enterHostRoot(*agent.Setup) error {
	const (
		root   = "/host"
		plain  = "trans=virtio,version=9p2000.L,msize=512000,access=client"
		cached = plain + ",cache=loose"
	)
	for _, m := range []struct {
		source, target, fstype string
		flags                  uintptr
		options                string
	}{
		{"root", "", "9p", unix.MS_RDONLY, cached},
		{"proc", "/proc", "proc", 0, ""},
		{"sys", "/sys", "sysfs", 0, ""},
		{"dev", "/dev", "devtmpfs", 0, ""},
		{"pts", "/dev/pts", "devpts", 0, ""},
		{"shm", "/dev/shm", "tmpfs", 0, ""},
		{"run", "/run", "tmpfs", 0, "mode=755"},
		{"tmp", tempDir, "tmpfs", 0, ""},
		{"share", agent.ShareDir, "9p", 0, plain},
		{"bin", agent.BinDir, "9p", unix.MS_RDONLY, cached},
	} {
		if err := mount(m.source, root+m.target, m.fstype, m.flags, m.options); err != nil {
			return err
		}
	}
	if err := os.Chdir(root); err != nil {
		return err
	}
	// A bare chroot would forbid user namespaces in the guest.
	if err := mount(".", "/", "", unix.MS_MOVE, ""); err != nil {
		return err
	}
	return errors.Join(
		os.NewSyscallError("chroot", unix.Chroot(".")),
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("/proc/self/fd/0", "/dev/stdin"),
		os.Symlink("/proc/self/fd/1", "/dev/stdout"),
		os.Symlink("/proc/self/fd/2", "/dev/stderr"),
	)
}
