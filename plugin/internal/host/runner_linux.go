package host

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// outputGrace is how long a descendant of a plugin that has ended may keep its
// output open.
const outputGrace = 200 * time.Millisecond

// runner runs a plugin for go-plugin. Its own runner would hand over the host's
// standard input, connect to any address that the plugin names, and leave the
// plugin running when the host is killed.
type runner struct {
	path    string
	socket  *os.File // the plugin's end, until it has started
	env     []string
	dir     string // where the plugin listens
	address string // of its socket

	stdout, stderr logWriter
	// A plugin of version 1.0 sends what Go code prints over gRPC, in pieces that
	// must not end up inside the lines of the real streams.
	relayedStdout, relayedStderr logWriter
	handshake                    string

	cmd     *exec.Cmd
	started chan struct{}
	exited  chan struct{}
	ending  error // why it ended; read after exited
}

func newRunner(config Config, socket *os.File) *runner {
	logger := config.Logger.With("plugin", filepath.Base(config.Path))
	return &runner{
		path: config.Path, socket: socket,
		stdout: logWriter{logger: logger, level: slog.LevelInfo}, stderr: logWriter{logger: logger, level: slog.LevelWarn},
		relayedStdout: logWriter{logger: logger, level: slog.LevelInfo}, relayedStderr: logWriter{logger: logger, level: slog.LevelWarn},
		started: make(chan struct{}), exited: make(chan struct{}),
	}
}

// Start returns once the plugin has printed a good handshake, or has ended.
func (r *runner) Start(context.Context) error {
	first := make(chan string, 1)
	out, in := io.Pipe()
	var reading sync.WaitGroup
	reading.Go(func() {
		lines := bufio.NewReader(out)
		line, _ := lines.ReadSlice('\n') // whatever came is judged
		first <- string(line)
		_, _ = lines.WriteTo(&r.stdout) // ends with the pipe
	})
	r.cmd = &exec.Cmd{
		Path: r.path, Args: []string{r.path}, Env: r.env, Stdout: in, Stderr: &r.stderr, ExtraFiles: []*os.File{r.socket}, WaitDelay: outputGrace,
		// Its own group keeps the terminal's signals away. The death signal reaches
		// even a plugin that is stopped, and so cannot see its socket end.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	}
	failed := make(chan error, 1)
	go r.run(failed, func() {
		_ = in.Close() // never fails
		reading.Wait()
	})
	if err := <-failed; errors.Is(err, unix.ENOEXEC) {
		return fmt.Errorf("%w: it is no program for this machine", ErrNotPlugin)
	} else if err != nil {
		return err
	}
	r.handshake = <-first
	if r.handshake == "" {
		<-r.exited
		return fmt.Errorf("%w: %w before its handshake", ErrNotPlugin, r.ending)
	}
	return checkHandshake(r.handshake)
}

// run starts the process and outlasts it, on one thread: the death signal comes
// when the thread that started the process ends.
func (r *runner) run(failed chan<- error, closeOutput func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := r.cmd.Start()
	_ = r.socket.Close() // the plugin has a copy
	if err != nil {
		closeOutput()
		failed <- err
		return
	}
	close(r.started)
	failed <- nil
	// Until it is reaped, its ID names its group and no other.
	pid := r.cmd.Process.Pid
	for errors.Is(unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
	}
	_ = unix.Kill(-pid, unix.SIGKILL) // what it has started, if anything
	_ = r.cmd.Wait()                  // ProcessState tells
	closeOutput()
	r.stdout.lastWords()
	if r.ending = fmt.Errorf("it ended (%v)", r.cmd.ProcessState); r.stderr.lastWords() != "" {
		r.ending = fmt.Errorf("it ended (%v, after printing %q)", r.cmd.ProcessState, r.stderr.lastWords())
	}
	close(r.exited)
}

// pid returns 0 unless the process has started.
func (r *runner) pid() int {
	select {
	case <-r.started:
		return r.cmd.Process.Pid
	default:
		return 0
	}
}

// awaitExit reports whether the process is gone within limit. Even one that was
// killed may not be: it can hang in the kernel.
func (r *runner) awaitExit(limit time.Duration) bool {
	if r.pid() == 0 {
		return true
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-r.exited:
		return true
	case <-timer.C:
		return false
	}
}

func (r *runner) Kill(context.Context) error {
	if r.pid() != 0 {
		_ = r.cmd.Process.Kill() // fails only if it has ended
	}
	return nil
}

func (r *runner) Wait(context.Context) error {
	<-r.exited
	return nil
}

func (r *runner) PluginToHost(network, address string) (string, string, error) {
	if network != "unix" || filepath.Dir(address) != filepath.Clean(r.dir) {
		return "", "", fmt.Errorf("%w: it listens at %q, not in the directory that it was given", ErrNotPlugin, network+":"+address)
	}
	r.address = address
	return network, address, nil
}

func (*runner) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}

func (r *runner) Stdout() io.ReadCloser         { return io.NopCloser(strings.NewReader(r.handshake)) }
func (*runner) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (*runner) Diagnose(context.Context) string { return "" }
func (r *runner) Name() string                  { return r.path }
func (r *runner) ID() string                    { return strconv.Itoa(r.pid()) }
