package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/verbena/verbena/internal/rig/lab/agent"
)

// An ExitError reports that a command ended with a status other than 0.
type ExitError struct {
	Status int // 128 plus the signal, if one ended it
}

func (e *ExitError) Error() string { return fmt.Sprint("exit status ", e.Status) }

// A Process is a command that has been started on a [Node].
type Process struct {
	node           *Node
	id             int
	args           []string
	stdout, stderr transcript
	printed        chan struct{} // holds a token after new output
	read           int           // how much of stdout ReadLine has returned
	release        func() bool
	reported       atomic.Bool // its output is in the test's log

	ended chan struct{}
	err   error // set before ended is closed
}

func (p *Process) String() string { return p.node.name + ": " + strings.Join(p.args, " ") }

func (p *Process) deliver(e agent.Event) {
	p.stdout.add(e.Stdout)
	p.stderr.add(e.Stderr)
	select {
	case p.printed <- struct{}{}:
	default:
	}
	switch {
	case e.Error != "":
		p.end(errors.New(e.Error))
	case e.Status != 0:
		p.end(&ExitError{e.Status})
	case e.Ended:
		p.end(nil)
	}
}

func (p *Process) end(err error) {
	if err == nil && (p.stdout.overflowed() || p.stderr.overflowed()) {
		err = fmt.Errorf("it printed more than %d MiB", transcriptLimit>>20)
	}
	p.err = err
	p.release()
	close(p.ended)
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

func (p *Process) outputs() string {
	var b strings.Builder
	if text := p.stdout.tail(); text != "" {
		b.WriteString("\nstdout:\n" + text)
	}
	if text := p.stderr.tail(); text != "" {
		b.WriteString("\nstderr:\n" + text)
	}
	return b.String()
}

// Write sends standard input to a command that was started as Interactive.
func (p *Process) Write(b []byte) (int, error) {
	if err := p.node.send(agent.Request{ID: p.id, Stdin: b}); err != nil {
		return 0, err
	}
	return len(b), nil
}

// CloseStdin ends the command's standard input.
func (p *Process) CloseStdin() error { return p.node.send(agent.Request{ID: p.id, CloseStdin: true}) }

// Signal signals the command's process group, if the command still runs.
func (p *Process) Signal(s syscall.Signal) error {
	return p.node.send(agent.Request{ID: p.id, Signal: int(s)})
}

// Kill kills the command's process group. It does not wait.
func (p *Process) Kill() {
	select {
	case <-p.ended:
	default:
		_ = p.Signal(syscall.SIGKILL) // fails only if the node, and so the command, is gone
	}
}

// Done is closed when the command has ended and all its output has arrived.
func (p *Process) Done() <-chan struct{} { return p.ended }

// Wait waits until the command or ctx ends. The error quotes the command and
// the end of its output, and wraps an [*ExitError] if the status was not 0.
func (p *Process) Wait(ctx context.Context) error {
	var err error
	select {
	case <-p.ended:
		err = p.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("%v: %w%s", p, err, p.outputs())
	}
	return nil
}

func (p *Process) fatal(t testing.TB, err error) {
	t.Helper()
	p.reported.Store(true)
	t.Fatal(err)
}

func (p *Process) waitPatiently() error {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	return p.Wait(ctx)
}

// Success waits for the command, fails the test unless its status is 0, and
// returns its standard output.
func (p *Process) Success(t testing.TB) string {
	t.Helper()
	if err := p.waitPatiently(); err != nil {
		p.fatal(t, err)
	}
	return p.Stdout()
}

// Status waits for the command and returns its exit status.
func (p *Process) Status(t testing.TB) int {
	t.Helper()
	err := p.waitPatiently()
	if exit, ok := errors.AsType[*ExitError](err); ok {
		return exit.Status
	} else if err != nil {
		p.fatal(t, err)
	}
	return 0
}

// Await waits until the standard output or error matches a regular expression,
// and returns the match and its groups. C programs hold back output to a pipe
// unless they are run by "stdbuf -oL".
func (p *Process) Await(t testing.TB, pattern string) []string {
	t.Helper()
	re := regexp.MustCompile(pattern)
	var match []string
	p.until(t, "print "+pattern, func() bool {
		if match = re.FindStringSubmatch(p.Stdout()); match == nil {
			match = re.FindStringSubmatch(p.Stderr())
		}
		return match != nil
	})
	return match
}

// ReadLine waits for the next line of standard output that it has not returned
// yet, and returns it without its newline. It is for one goroutine at a time.
func (p *Process) ReadLine(t testing.TB) (line string) {
	t.Helper()
	p.until(t, "print another line", func() (complete bool) {
		line, _, complete = strings.Cut(p.Stdout()[p.read:], "\n")
		return complete
	})
	p.read += len(line) + 1
	return line
}

// AwaitListen waits until something on the command's node listens on a TCP
// port. It fails the test if the command ends first.
func (p *Process) AwaitListen(t testing.TB, port int) {
	t.Helper()
	listening := regexp.MustCompile(fmt.Sprintf(`:%04X 0+:0000 0A `, port))
	p.until(t, fmt.Sprint("listen on port ", port), func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		sockets, err := p.node.Output(ctx, Command("cat", "/proc/net/tcp", "/proc/net/tcp6"))
		if err != nil {
			t.Fatal(err)
		}
		return listening.MatchString(sockets)
	})
}

func (p *Process) until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	limit := time.After(Patience)
	for !holds() {
		select {
		case <-p.printed:
		case <-time.After(10 * time.Millisecond):
		case <-p.ended:
			if !holds() {
				p.fatal(t, fmt.Errorf("%v: did not %s: %w%s", p, what, cmp.Or(p.err, errors.New("it has ended")), p.outputs()))
			}
			return
		case <-limit:
			p.fatal(t, fmt.Errorf("%v: did not %s in %v%s", p, what, Patience, p.outputs()))
		}
	}
}
