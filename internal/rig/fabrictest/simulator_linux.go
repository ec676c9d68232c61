package fabrictest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience bounds each wait, and allows for a loaded machine.
const patience = 3 * time.Minute

// Simulator is a running ibsim, with sockets and files of its own. It needs the
// packages in .ci/packages/fabric.txt.
type Simulator struct {
	// Name is its IBSIM_SOCKNAME: the device is "ibsim:" and this.
	Name string

	dir     string
	console io.Writer
	output  *transcript
	stop    func()
}

// StartSimulator loads a topology. The simulator ends with the test.
func StartSimulator(tb testing.TB, netfile string) *Simulator {
	tb.Helper()
	s := &Simulator{Name: "verbena-" + rand.Text(), dir: tb.TempDir()}
	path := filepath.Join(s.dir, "topology")
	require.NoError(tb, os.WriteFile(path, []byte(netfile), 0o600))
	cmd := s.command(context.Background(), tb, "ibsim", "-s", "-N", "4096", "-S", "1024", "-P", "32768", path)
	var err error
	s.console, err = cmd.StdinPipe()
	require.NoError(tb, err)
	s.output, s.stop = start(tb, cmd)
	s.output.await(tb, "sim> ", 1)
	s.Console(tb, "#") // the console is read only once the sockets are there
	return s
}

// Stop ends the simulator at once.
func (s *Simulator) Stop() { s.stop() }

// Console runs a command on the simulator's console, such as `Error "leaf1" 30`.
func (s *Simulator) Console(tb testing.TB, format string, args ...any) {
	tb.Helper()
	prompts := strings.Count(s.output.String(), "sim> ")
	_, err := fmt.Fprintf(s.console, format+"\n", args...)
	require.NoError(tb, err)
	s.output.await(tb, "sim> ", prompts+1)
}

// StartSM starts OpenSM at the first node, and waits until the subnet is up. It
// sweeps again only when it gets a trap.
func (s *Simulator) StartSM(tb testing.TB) {
	tb.Helper()
	output, _ := start(tb, s.Client(context.Background(), tb, "opensm", "--sweep", "0", "-d", "2", "-f", "stdout"))
	output.await(tb, "SUBNET UP", 1)
}

// Tool runs a C tool on the simulator, and returns its standard output.
func (s *Simulator) Tool(tb testing.TB, name string, args ...string) string {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), patience)
	defer cancel()
	cmd := s.Client(ctx, tb, name, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(tb, err, "%s %v: %s%s", name, args, out, &stderr)
	return string(out)
}

// Client returns the command of a C tool that is attached to the simulator.
func (s *Simulator) Client(ctx context.Context, tb testing.TB, name string, args ...string) *exec.Cmd {
	tb.Helper()
	shims, _ := filepath.Glob("/usr/lib/*/umad2sim/libumad2sim.so") // the pattern is well-formed
	require.NotEmpty(tb, shims, "libumad2sim0 is not installed")
	cmd := s.command(ctx, tb, name, args...)
	cmd.Env = append(cmd.Env, "LD_PRELOAD="+shims[0])
	return cmd
}

func (s *Simulator) command(ctx context.Context, tb testing.TB, name string, args ...string) *exec.Cmd {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		path, err = exec.LookPath("/usr/sbin/" + name) // not in a plain user's PATH
	}
	require.NoError(tb, err)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir = s.dir
	cmd.Env = []string{"IBSIM_SOCKNAME=" + s.Name, "OSM_TMP_DIR=" + s.dir, "OSM_CACHE_DIR=" + s.dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// start runs a command until the test ends, or stop is called.
func start(tb testing.TB, cmd *exec.Cmd) (output *transcript, stop func()) {
	tb.Helper()
	output = &transcript{changed: make(chan struct{}, 1), ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = output, output
	require.NoError(tb, cmd.Start())
	go func() {
		defer close(output.ended)
		_ = cmd.Wait() // it ends only by being killed
	}()
	stop = func() {
		_ = cmd.Process.Kill() // it may have ended
		<-output.ended
	}
	tb.Cleanup(stop)
	return output, stop
}

// transcript is the output of a process.
type transcript struct {
	changed, ended chan struct{}

	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case t.changed <- struct{}{}:
	default:
	}
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// await waits until the text has come so many times.
func (t *transcript) await(tb testing.TB, text string, times int) {
	tb.Helper()
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	for strings.Count(t.String(), text) < times {
		select {
		case <-t.changed:
			continue
		case <-t.ended:
		case <-timeout.C:
		}
		all := t.String()
		tb.Fatalf("%q did not come; the output ends with:\n%s", text, all[max(0, len(all)-2000):])
	}
}
