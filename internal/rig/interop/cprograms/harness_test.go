//go:build ctools && linux

package cprograms

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	defaultLimit = time.Minute
	nobody       = 65534 // the user and the group
)

// A program is a command line to run under "verbena run", as a user without
// privilege. Its environment has only PATH, HOME, TMPDIR and env.
type program struct {
	args   []string
	device string        // for --device
	env    []string      // NAME=VALUE
	dir    string        // its working directory and home; the default is a new scratchDir
	limit  time.Duration // after which it is killed; the default is defaultLimit
	bare   bool          // run it without "verbena run"
}

func command(args ...string) program { return program{args: args} }

// lineBuffered returns the program with its C stdout flushed at each line. A test
// needs that to wait for something that the program prints without fflush.
func (p program) lineBuffered() program {
	p.args = append([]string{"stdbuf", "-oL"}, p.args...)
	return p
}

// run runs the program, requires success, and returns its output.
func (p program) run(t testing.TB) string {
	t.Helper()
	return p.start(t).wait(t)
}

// A process is a program that was started. Its output is stdout and stderr together.
type process struct {
	cmd     *exec.Cmd
	name    string
	stdin   *os.File      // a pipe to it
	printed chan struct{} // has a value after new output
	done    chan struct{} // closed when it has ended and its output is complete

	mu       sync.Mutex // guards what follows
	text     bytes.Buffer
	timedOut bool
}

// start starts the program in a process group, which is killed when the program or
// the test ends. A test that fails logs the output.
func (p program) start(t testing.TB) *process {
	t.Helper()
	args := p.args
	if !p.bare {
		args = append([]string{verbena(t), "run", "--device=" + p.device, "--"}, args...)
	}
	if p.dir == "" {
		p.dir = scratchDir(t)
	}
	stdin, toStdin, err := os.Pipe()
	require.NoError(t, err)
	defer stdin.Close()

	proc := &process{
		cmd: exec.Command(args[0], args[1:]...), name: strings.Join(p.args, " "), stdin: toStdin,
		printed: make(chan struct{}, 1), done: make(chan struct{}),
	}
	cmd := proc.cmd
	cmd.Dir = p.dir
	cmd.Env = append([]string{"PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "HOME=" + p.dir, "TMPDIR=" + p.dir}, p.env...)
	cmd.Stdin = stdin
	cmd.Stdout = proc
	cmd.Stderr = proc
	cmd.WaitDelay = 5 * time.Second // for a child that left the group and holds the pipe
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	require.NoError(t, cmd.Start())
	go proc.supervise(cmp.Or(p.limit, defaultLimit))
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		<-proc.done
		_ = toStdin.Close() // the test may have closed it
		if t.Failed() {
			t.Logf("%s: %v\n%s", proc.name, cmd.ProcessState, proc.output())
		}
	})
	return proc
}

func (p *process) supervise(limit time.Duration) {
	defer close(p.done)
	timer := time.AfterFunc(limit, func() {
		p.mu.Lock()
		p.timedOut = true
		p.mu.Unlock()
		_ = p.cmd.Process.Kill() // it may have ended
	})
	// Until the process is reaped, no other group can have its number.
	for unix.Waitid(unix.P_PID, p.pid(), new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
	}
	timer.Stop()
	_ = unix.Kill(-p.pid(), unix.SIGKILL) // the group may be empty
	_ = p.cmd.Wait()                      // exit reads the state
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case p.printed <- struct{}{}:
	default:
	}
	return p.text.Write(b)
}

func (p *process) pid() int { return p.cmd.Process.Pid }

// output returns what the process has printed so far.
func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.text.String()
}

func (p *process) signal(t testing.TB, sig syscall.Signal) {
	t.Helper()
	require.NoError(t, p.cmd.Process.Signal(sig))
}

// exit waits until the process ends, and requires that it does so within its limit.
func (p *process) exit(t testing.TB) syscall.WaitStatus {
	t.Helper()
	<-p.done
	p.mu.Lock()
	defer p.mu.Unlock()
	require.False(t, p.timedOut, "%s was killed at its time limit", p.name)
	return p.cmd.ProcessState.Sys().(syscall.WaitStatus)
}

// wait is like exit, but requires success and returns the output.
func (p *process) wait(t testing.TB) string {
	t.Helper()
	p.exit(t)
	require.True(t, p.cmd.ProcessState.Success(), "%s: %v", p.name, p.cmd.ProcessState)
	return p.output()
}

// A condition is a state that a test waits for a process to reach.
type condition struct {
	what  string
	holds func(*process) bool
}

// prints holds once the output matches a regular expression. See also lineBuffered.
func prints(pattern string) condition {
	re := regexp.MustCompile(pattern)
	return condition{"printed " + pattern, func(p *process) bool { return re.MatchString(p.output()) }}
}

// listensOnTCP holds once a socket listens on the port. It does not connect, since
// most servers take only one client.
func listensOnTCP(port string) condition {
	number, _ := strconv.Atoi(port) // no socket listens on port 0
	re := regexp.MustCompile(fmt.Sprintf(`:%04X 0+:0000 0A `, number))
	return condition{"listened on TCP port " + port, func(p *process) bool {
		return re.Match(p.sockets("tcp")) || re.Match(p.sockets("tcp6"))
	}}
}

// sockets returns a table of the sockets in the process's network namespace.
func (p *process) sockets(kind string) []byte {
	table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", p.pid(), kind)) // absent without IPv6, or after the end
	return table
}

// await waits until the condition holds, and fails if the process ends first.
func (p *process) await(t testing.TB, c condition) {
	t.Helper()
	// The kernel has no event for a new listener.
	poll := time.NewTicker(10 * time.Millisecond)
	defer poll.Stop()
	for !c.holds(p) {
		select {
		case <-p.printed:
		case <-poll.C:
		case <-p.done:
			require.True(t, c.holds(p), "%s ended before it %s", p.name, c.what)
			return
		}
	}
}

// pair starts a server, and its client once it is ready. It requires that both
// succeed, and returns their outputs.
func pair(t testing.TB, server program, ready condition, client program) (serverOutput, clientOutput string) {
	t.Helper()
	s := server.start(t)
	s.await(t, ready)
	clientOutput = client.run(t)
	return s.wait(t), clientOutput
}

// givenPorts holds the ports that freePort has returned.
var givenPorts sync.Map

// freePort returns a port that no TCP socket has, and that no other test was given.
// It serves for the connection manager too.
func freePort(t testing.TB) string {
	t.Helper()
	for {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		port := strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
		require.NoError(t, l.Close())
		if _, given := givenPorts.LoadOrStore(port, true); !given {
			return port
		}
	}
}

// scratchDir returns a new directory that programs can write. Its path is short
// enough for Unix sockets.
func scratchDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp(root, "")
	require.NoError(t, err)
	require.NoError(t, os.Chmod(dir, 0o755))
	if os.Geteuid() == 0 {
		require.NoError(t, os.Chown(dir, nobody, nobody))
	}
	return dir
}

// compiled holds, for each command line of compile, a function that runs it once.
var compiled sync.Map

// compile builds a C file of testdata against the system's libibverbs and librdmacm,
// once for each set of flags, and returns the program's path. Only the libraries
// that it calls are linked.
func compile(t testing.TB, file string, flags ...string) string {
	t.Helper()
	dir := scratchDir(t)
	build := sync.OnceValues(func() (string, error) {
		path := filepath.Join(dir, strings.TrimSuffix(filepath.Base(file), ".c"))
		args := []string{"gcc", "-O1", "-g", "-Wall", "-Werror", "-D_GNU_SOURCE", "-pthread", "-o", path, filepath.Join("testdata", file)}
		args = append(args, flags...)
		if err := runTool(nil, append(args, "-Wl,--as-needed", "-lrdmacm", "-libverbs", "-ldl")...); err != nil {
			return "", err
		}
		return path, os.Chmod(path, 0o755)
	})
	first, _ := compiled.LoadOrStore(fmt.Sprint(file, flags), build)
	path, err := first.(func() (string, error))()
	require.NoError(t, err)
	return path
}
