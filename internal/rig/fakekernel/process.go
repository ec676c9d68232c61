//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	insideVariable = "VERBENA_FAKE_KERNEL"
	// Patience is how long a program may run before it is killed.
	Patience = 5 * time.Minute
)

// Inside reports whether this process runs under a fake kernel.
func Inside() bool { return os.Getenv(insideVariable) != "" }

// Process is a program that runs under a [Kernel].
type Process struct {
	cmd    *exec.Cmd
	output lockedBuffer
	done   chan struct{}
	err    error
}

// Start runs cmd under the kernel; the caller must not wait for cmd itself. What
// is still running at the end of the test is killed.
func (k *Kernel) Start(cmd *exec.Cmd) *Process {
	k.t.Helper()
	p := &Process{cmd: cmd, done: make(chan struct{})}
	cmd.Env = append(cmd.Environ(), "SYSFS_PATH="+k.sysfs, insideVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.output
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.output
	}
	supervisor, err := k.launch(cmd)
	if err != nil {
		k.t.Fatalf("fakekernel: starting %s: %v", cmd.Path, err)
	}
	go func() {
		runtime.LockOSThread() // ptrace belongs to a thread, which ends with this goroutine
		defer close(p.done)
		watchdog := time.AfterFunc(Patience, p.Kill)
		defer watchdog.Stop()
		p.err = k.trace(cmd.Process.Pid, supervisor.admit)
		supervisor.close()
		_ = cmd.Wait() // only for its pipes: the tracer has taken the status
		k.Do(k.pump)
	}()
	k.t.Cleanup(func() {
		p.Kill()
		<-p.done
		_ = cmd.Process.Release()
	})
	return p
}

// Wait waits for the program, and returns an error, with its output, unless it
// exited with status 0.
func (p *Process) Wait() error {
	<-p.done
	if p.err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(p.cmd.Args, " "), p.err, p.Output())
	}
	return nil
}

// Kill ends the program and its descendants.
func (p *Process) Kill() { _ = p.cmd.Process.Kill() }

// Pid returns the process ID.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Output returns what the program has written so far to those of its standard
// output and error that the command did not redirect.
func (p *Process) Output() string { return p.output.String() }

// Run runs cmd to its end and returns its output. It fails the test if cmd fails.
func (k *Kernel) Run(cmd *exec.Cmd) string {
	k.t.Helper()
	p := k.Start(cmd)
	if err := p.Wait(); err != nil {
		k.t.Fatal(err)
	}
	return p.Output()
}

// Self returns a command that runs the current test again, in which [Inside] is
// true. The settings, as NAME=VALUE, are added to its environment.
func (k *Kernel) Self(settings ...string) *exec.Cmd {
	levels := strings.Split(k.t.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	if run := flag.Lookup("test.run"); run != nil { // keep the user's choice of subtests
		chosen := strings.Split(run.Value.String(), "/")
		levels = append(levels, chosen[min(len(chosen), len(levels)):]...)
	}
	args := []string{"-test.v", "-test.run=" + strings.Join(levels, "/")}
	if dir := flag.Lookup("test.gocoverdir"); dir != nil && dir.Value.String() != "" {
		args = append(args, "-test.gocoverdir="+dir.Value.String())
	}
	cmd := exec.Command("/proc/self/exe", args...)
	// The race detector otherwise sleeps for a second before it exits.
	cmd.Env = append(cmd.Environ(), "GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	cmd.Env = append(cmd.Env, settings...)
	return cmd
}

// Rerun runs [Kernel.Self], and fails the test unless it passes there. It
// returns the verbose output.
func (k *Kernel) Rerun(settings ...string) string {
	k.t.Helper()
	out := k.Run(k.Self(settings...))
	if !strings.Contains(out, "--- PASS: "+k.t.Name()+" ") {
		k.t.Fatalf("fakekernel: the test did not run in the child:\n%s", out)
	}
	return out
}

// launch starts cmd from a thread that carries the filter, which cmd inherits.
func (k *Kernel) launch(cmd *exec.Cmd) (*supervisor, error) {
	var (
		s   *supervisor
		err error
	)
	done := make(chan struct{})
	go func() {
		runtime.LockOSThread() // never unlocked, so that the filter ends with the thread
		defer close(done)
		if s, err = k.supervise(); err != nil {
			return
		}
		if err = cmd.Start(); err != nil {
			s.close()
		}
	}()
	<-done
	return s, err
}

func exitError(status unix.WaitStatus) error {
	switch {
	case status.Signaled():
		return errors.New("signal: " + status.Signal().String())
	case status.ExitStatus() != 0:
		return fmt.Errorf("exit status %d", status.ExitStatus())
	}
	return nil
}

type lockedBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (l *lockedBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.Write(p)
}

func (l *lockedBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.String()
}
