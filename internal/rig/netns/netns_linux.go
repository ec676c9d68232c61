package netns

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
)

const marker = "VERBENA_NETNS"

// Inside reports whether this process was started by Rerun, or descends from
// one that was.
func Inside() bool { return os.Getenv(marker) != "" }

// First reports whether this is the very process that Rerun started.
func First() bool { return Inside() && os.Getpid() == 1 }

// Rerun runs this program with the same arguments in new namespaces, as their
// root, and returns its exit status. The child dies with this process.
func Rerun() (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), marker+"=1", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS,
		Pdeathsig:  syscall.SIGKILL,
	}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	// The death signal is tied to the thread that starts the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, fmt.Errorf("making namespaces (this needs root or user namespaces): %w", err)
	} else if !cmd.ProcessState.Exited() {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

// Prepare gives the new namespaces their own /proc and an empty /run, and
// brings loopback up.
func Prepare() error {
	if !First() {
		return errors.New("netns.Prepare: not in the process that Rerun started")
	}
	for _, m := range []struct {
		target, fstype string
		flags          uintptr
		options        string
	}{
		{"/", "", syscall.MS_REC | syscall.MS_PRIVATE, ""}, // first, so that the others stay in here
		{"/proc", "proc", syscall.MS_NOSUID | syscall.MS_NODEV | syscall.MS_NOEXEC, ""},
		{"/run", "tmpfs", 0, "mode=755"},
	} {
		if err := syscall.Mount("none", m.target, m.fstype, m.flags, m.options); err != nil {
			return fmt.Errorf("mounting %s: %w", m.target, err)
		}
	}
	return IP("link set lo up")
}

// IP runs commands of ip(8), and stops at the first that fails.
func IP(commands ...string) error {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %q: %w: %s", commands, err, out)
	}
	return nil
}
