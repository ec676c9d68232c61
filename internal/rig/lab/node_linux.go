package lab

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"testing"

	"github.com/verbena/verbena/internal/rig/lab/agent"
)

// A Cmd says what to run on a [Node].
type Cmd struct {
	Args []string
	Env  []string // added to the node's environment
	Dir  string
	// PlainUser runs the command as user and group 65534, without privilege. In
	// a guest that user may open rxe0 and rdma_cm and lock any amount of memory.
	PlainUser bool
	// Interactive keeps standard input open for [Process.Write].
	Interactive bool
}

// Command returns the Cmd that runs a program as root.
func Command(name string, args ...string) Cmd { return Cmd{Args: append([]string{name}, args...)} }

// Shell returns the Cmd that runs a script of sh -e as root.
func Shell(script string) Cmd { return Command("sh", "-ec", script) }

// A Node is a place to run commands: a guest or the host. It is safe for
// concurrent use.
type Node struct {
	IPv4, IPv6 netip.Addr

	name    string
	console *transcript // nil for the host
	watched sync.Map    // of testing.TB

	sendMu   sync.Mutex
	requests *gob.Encoder

	mu      sync.Mutex
	lastID  int
	running map[int]*Process
	lost    error
}

var host = sync.OnceValue(func() *Node {
	ours, theirs := net.Pipe()
	go func() {
		defer theirs.Close()
		_ = agent.Serve(theirs) // the node notices the end of the pipe
	}()
	return newNode("host", ours, HostIPv4, HostIPv6)
})

// Host returns the node that runs commands beside the test process.
func Host() *Node { return host() }

func newNode(name string, conn io.ReadWriter, v4, v6 netip.Addr) *Node {
	n := &Node{IPv4: v4, IPv6: v6, name: name, requests: gob.NewEncoder(conn), running: map[int]*Process{}}
	go n.receive(gob.NewDecoder(conn))
	return n
}

func (n *Node) receive(events *gob.Decoder) {
	for {
		var e agent.Event
		err := events.Decode(&e)
		n.mu.Lock()
		if err != nil {
			n.lost = fmt.Errorf("%s has stopped: %w", n.name, err)
			for _, p := range n.running {
				p.end(n.lost)
			}
			n.mu.Unlock()
			return
		}
		if p := n.running[e.ID]; p != nil {
			p.deliver(e)
		}
		if e.Ended {
			delete(n.running, e.ID)
		}
		n.mu.Unlock()
	}
}

func (n *Node) send(r agent.Request) error {
	n.sendMu.Lock()
	defer n.sendMu.Unlock()
	return n.requests.Encode(r)
}

// Spawn starts a command, which is killed when ctx ends. If the program cannot
// be started, Wait says so.
func (n *Node) Spawn(ctx context.Context, c Cmd) (*Process, error) {
	n.mu.Lock()
	if n.lost != nil {
		defer n.mu.Unlock()
		return nil, n.lost
	}
	n.lastID++
	p := &Process{node: n, id: n.lastID, args: c.Args, printed: make(chan struct{}, 1), ended: make(chan struct{})}
	p.release = context.AfterFunc(ctx, p.Kill)
	n.running[p.id] = p
	n.mu.Unlock()

	err := n.send(agent.Request{ID: p.id, Start: &agent.Command{Args: c.Args, Env: c.Env, Dir: c.Dir, PlainUser: c.PlainUser}})
	if err == nil && !c.Interactive {
		err = p.CloseStdin()
	}
	if err == nil && ctx.Err() != nil { // the kill may have overtaken the start
		err = p.Signal(syscall.SIGKILL)
	}
	if err != nil {
		return nil, fmt.Errorf("%s has stopped: %w", n.name, err)
	}
	return p, nil
}

// Output runs a command and returns its standard output. The error is that of
// [Process.Wait].
func (n *Node) Output(ctx context.Context, c Cmd) (string, error) {
	p, err := n.Spawn(ctx, c)
	if err != nil {
		return "", err
	}
	err = p.Wait(ctx)
	return p.Stdout(), err
}

// Start starts a command. When the test ends, the command is killed if it still
// runs, and its output is logged if the test has failed.
func (n *Node) Start(t testing.TB, c Cmd) *Process {
	t.Helper()
	n.watch(t)
	p, err := n.Spawn(context.Background(), c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.Kill()
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		// Wait, so that the next test finds the command's ports free.
		if err := p.Wait(ctx); errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("after SIGKILL: %v", err)
		} else if t.Failed() && !p.reported.Load() {
			t.Logf("%v%s", p, p.outputs())
		}
	})
	return p
}

// Run runs a program as root, fails the test unless it succeeds, and returns
// its standard output.
func (n *Node) Run(t testing.TB, name string, args ...string) string {
	t.Helper()
	return n.Start(t, Command(name, args...)).Success(t)
}

// Sh is like Run for a script of sh -e.
func (n *Node) Sh(t testing.TB, script string) string {
	t.Helper()
	return n.Start(t, Shell(script)).Success(t)
}

// watch has the console logged if t fails.
func (n *Node) watch(t testing.TB) {
	if n.console == nil {
		return
	}
	if _, already := n.watched.LoadOrStore(t, true); already {
		return
	}
	t.Cleanup(func() {
		n.watched.Delete(t)
		if text := n.console.tail(); t.Failed() && text != "" {
			t.Logf("console of %s:\n%s", n.name, text)
		}
	})
}
