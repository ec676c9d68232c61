package netns

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	roleVariable = "VERBENA_NETNS_ROLE"
	// hearTimeout is longer than any silence that a test has reason to sit out.
	hearTimeout = time.Minute
)

// Roles are what the test binary can do in a process that Host.Start starts. A
// role gets the arguments of Start, prints lines for Process.Hear, and reads
// those of Process.Say with Hear. Its process exits when it returns.
type Roles map[string]func(args []string) error

// Main is the TestMain of a package that uses hosts. It runs the tests as the
// root of new namespaces, so no process outlives them. Without the tag lab such
// a package's other tests need another TestMain, or none.
func Main(m *testing.M, roles Roles) {
	roles.Play()
	if !Inside() {
		status, err := Rerun()
		if err != nil {
			log.Fatal(err)
		}
		os.Exit(status)
	}
	if First() {
		if err := Prepare(); err != nil {
			log.Fatal(err)
		}
	}
	os.Exit(m.Run())
}

// Play returns at once unless Host.Start started this process. If it did, Play
// runs the role and exits. Only a TestMain that does not call Main needs it.
func (roles Roles) Play() {
	name := os.Getenv(roleVariable)
	if name == "" {
		return
	}
	if roles[name] == nil {
		log.Fatalf("netns: there is no role %q", name)
	}
	if err := roles[name](os.Args[1:]); err != nil {
		log.Fatalf("role %s: %v", name, err)
	}
	os.Exit(0)
}

var fromTest = bufio.NewScanner(os.Stdin)

// Hear waits, in a role, for the next line of Process.Say. If the test has gone,
// the process exits.
func Hear() string {
	if !fromTest.Scan() {
		os.Exit(0)
	}
	return fromTest.Text()
}

// A Process plays a role on a host. Its standard error is the test's, and it is
// killed when the test ends.
type Process struct {
	host   *Host
	role   string
	cmd    *exec.Cmd
	input  *os.File
	output *os.File
	lines  *bufio.Reader // of output
	wait   func() error
}

// Start runs one of the Roles on the host.
func (h *Host) Start(role string, args ...string) *Process {
	h.t.Helper()
	self, err := os.Executable()
	h.check(err)
	stdin, input, err := os.Pipe()
	h.check(err)
	defer stdin.Close()
	output, stdout, err := os.Pipe()
	h.check(err)
	defer stdout.Close()

	cmd := exec.Command(self, args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	cmd.Stderr = os.Stderr
	h.Do(func() { err = cmd.Start() })
	h.check(err)
	p := &Process{host: h, role: role, cmd: cmd, input: input, output: output, lines: bufio.NewReader(output), wait: sync.OnceValue(cmd.Wait)}
	h.t.Cleanup(func() {
		p.Kill()
		h.check(input.Close())
		h.check(output.Close())
	})
	return p
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Say sends the role a line, formed as by fmt.Println.
func (p *Process) Say(words ...any) {
	p.host.t.Helper()
	_, err := fmt.Fprintln(p.input, words...)
	p.host.check(err)
}

// Hear returns the next line that the role prints. It ends the test if the
// process ends first, or prints nothing for a minute.
func (p *Process) Hear() string {
	p.host.t.Helper()
	p.host.check(p.output.SetReadDeadline(time.Now().Add(hearTimeout)))
	line, err := p.lines.ReadString('\n')
	if err != nil {
		p.host.t.Fatalf("netns: no line from role %s: %v", p.role, err)
	}
	return strings.TrimSuffix(line, "\n")
}

// Stop sends SIGSTOP, and waits until the process has stopped.
func (p *Process) Stop() {
	p.host.t.Helper()
	p.host.check(p.cmd.Process.Signal(syscall.SIGSTOP))
	var info unix.Siginfo
	p.host.check(unix.Waitid(unix.P_PID, p.PID(), &info, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil))
}

// Continue undoes Stop.
func (p *Process) Continue() {
	p.host.t.Helper()
	p.host.check(p.cmd.Process.Signal(syscall.SIGCONT))
}

// Kill sends SIGKILL, and waits until the process has gone.
func (p *Process) Kill() {
	// These fail only to say that the process is dead, which is the aim.
	_ = p.cmd.Process.Kill()
	_ = p.wait()
}

// Wait waits for the role to return, and gives an error if it failed.
func (p *Process) Wait() error { return p.wait() }
