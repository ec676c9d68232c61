package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

const releaseCheck = "release"

// A meeting is one command between two builds. The client's line is completed
// with the address that the server says it listens on.
type meeting struct {
	name           string
	program        string // the default is verbena
	server, client string
	endless        bool // the server must be interrupted
	// count reads from the client's JSON how much was checked.
	count func(result) int
}

// result has the keys that the commands' JSON is judged by.
type result struct {
	Verified                    bool
	Messages, Iterations, Pings int
	Cases                       []struct {
		Status string
		Roles  map[string]json.RawMessage
	}
}

// verified returns n if the command says that it compared the bytes.
func (r result) verified(n int) int {
	if !r.Verified {
		return 0
	}
	return n
}

// casesAcross counts the cases that passed with an end on each build.
func (r result) casesAcross() (n int) {
	for _, c := range r.Cases {
		if c.Status == "passed" && len(c.Roles) > 0 {
			n++
		}
	}
	return n
}

// meetings lists what the two builds must do together. Where a device needs an
// address, it is in 127.0.subnet.0/24.
func meetings(subnet int) []meeting {
	const udp = "rxe:path=udp"
	perf := func(device, args string) meeting {
		return meeting{
			name:   "perf " + args + " on " + device,
			server: "perf --listen --bind 127.0.0.1 --port 0 --device " + device,
			client: "perf " + args + " --verify --device " + device + " HOST:PORT",
			count:  func(r result) int { return r.verified(r.Messages) },
		}
	}
	pingpong := func(args string) meeting {
		both := "pingpong " + args + " --iters 200 --verify --device " + udp
		return meeting{
			name:   "pingpong " + args,
			server: both + " --bind 127.0.0.1 --port 0",
			client: both + " HOST:PORT",
			count:  func(r result) int { return r.verified(r.Iterations) },
		}
	}
	rping := func(path string) meeting {
		return meeting{
			name:   "rping with path=" + path,
			server: fmt.Sprintf("rping --server --address 127.0.%d.1 --device rxe:addr=127.0.%[1]d.1,path=%s", subnet, path),
			client: fmt.Sprintf("rping --client --address HOST --port PORT --count 100 --size 5000 --validate --device rxe:addr=127.0.%d.2,path=%s", subnet, path),
			count:  func(r result) int { return r.Pings },
		}
	}
	stream := func(path string) meeting {
		return meeting{
			name:    "rsocket with path=" + path,
			program: "stream",
			server:  fmt.Sprintf("server rxe:addr=127.0.%d.1,path=%s 127.0.%[1]d.1:0", subnet, path),
			client:  fmt.Sprintf("client rxe:addr=127.0.%d.2,path=%s HOST:PORT", subnet, path),
			count:   func(r result) int { return r.verified(r.Messages) },
		}
	}
	return []meeting{
		{
			name:    "conform",
			server:  "conform --listen 127.0.0.1:0 --device " + udp,
			client:  "conform --peer HOST:PORT --device " + udp,
			endless: true,
			count:   result.casesAcross,
		},
		pingpong("--type rc"),
		pingpong("--type uc"),
		pingpong("--type ud"),
		pingpong("--type srq"),
		rping("udp"),
		stream("udp"),
		perf(udp, "send-lat -n 200"),
		perf(udp, "write-lat -n 200"),
		perf(udp, "read-lat -n 200"),
		perf(udp, "atomic-lat -n 200"),
		perf(udp, "send-bw -n 500"),
		perf(udp, "write-bw -s 1M -n 40"),
		perf(udp, "read-bw -s 1M -n 40"),
		perf(udp, "send-rate -q 1000 -n 128000"),
		perf(udp, "write-bw -q 256 -s 20000 -n 1024"),
		// Left to themselves, builds whose shared memory differs must fall back to UDP.
		rping("auto"),
		stream("auto"),
		perf("rxe:", "send-bw -n 500"),
	}
}

// checkRelease runs every meeting twice: with the released build as the server,
// and as the client. Much of the time is spent waiting, so the two run at once.
func checkRelease(ctx context.Context, _ int, r *report) error {
	dir := os.Getenv(buildsVariable)
	fmt.Fprintln(r.out, "Each figure is the cases or messages that were checked between the two builds.")
	var (
		mu      sync.Mutex // guards r and errs
		errs    []error
		running sync.WaitGroup
	)
	for i, builds := range [][2]string{{released, current}, {current, released}} {
		server, client := builds[0], builds[1]
		running.Go(func() {
			for _, m := range meetings(i + 1) {
				name := fmt.Sprintf("%s client: %s", client, m.name)
				count, err := m.run(ctx, filepath.Join(dir, server), filepath.Join(dir, client))
				mu.Lock()
				if err != nil {
					errs = append(errs, fmt.Errorf("%s: %w", name, err))
				} else {
					r.show(name, float64(count))
				}
				mu.Unlock()
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

// run returns how many cases or messages the client checked. Both ends must succeed.
func (m meeting) run(ctx context.Context, serverBuild, clientBuild string) (int, error) {
	program := cmp.Or(m.program, "verbena")
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server, err := startServer(ctx, filepath.Join(serverBuild, program), m.server)
	if err != nil {
		return 0, err
	}
	line := strings.NewReplacer("HOST", server.host, "PORT", server.port).Replace(m.client)
	var complaints strings.Builder
	client := exec.CommandContext(ctx, filepath.Join(clientBuild, program), strings.Fields(line+" --json")...)
	client.Stderr = &complaints
	out, clientErr := client.Output()
	if clientErr != nil || m.endless {
		_ = server.cmd.Process.Signal(os.Interrupt) // if it has ended, wait says how
	}
	if err := errors.Join(clientErr, server.wait()); err != nil {
		return 0, fmt.Errorf("%w\nclient: %s%s\nserver: %s", errors.Join(err, context.Cause(ctx)), &complaints, failures(out), &server.said)
	}
	var r result
	if err := json.Unmarshal(out, &r); err != nil {
		return 0, err
	}
	if m.count(r) == 0 {
		return 0, fmt.Errorf("the client succeeded, but checked nothing: %.200s", out)
	}
	return m.count(r), nil
}

// failures returns what a report of verbena conform blames, if out is one.
func failures(out []byte) string {
	var report struct {
		Problems []string
		Cases    []struct{ ID, Status, Message string }
	}
	_ = json.Unmarshal(out, &report) // the other commands complain on standard error
	lines := report.Problems
	for _, c := range report.Cases {
		if c.Status == "failed" {
			lines = append(lines, c.ID+": "+c.Message)
		}
	}
	return strings.Join(lines, "\n")
}

// A server is a command that listens.
type server struct {
	cmd        *exec.Cmd
	host, port string
	said       strings.Builder // its standard error; whole once wait has returned
	reading    sync.WaitGroup
}

var listening = regexp.MustCompile(`listening.*?(127\.\d+\.\d+\.\d+):(\d+)`)

// startServer returns once the server has said where it listens.
func startServer(ctx context.Context, path, line string) (*server, error) {
	s := &server{cmd: exec.CommandContext(ctx, path, strings.Fields(line)...)}
	pipe, err := s.cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	stderr := bufio.NewReader(pipe)
	for s.port == "" {
		text, err := stderr.ReadString('\n')
		s.said.WriteString(text)
		if err != nil {
			return nil, fmt.Errorf("the server did not listen: %w: %s", errors.Join(err, s.wait()), &s.said)
		}
		if found := listening.FindStringSubmatch(text); found != nil {
			s.host, s.port = found[1], found[2]
		}
	}
	s.reading.Go(func() { _, _ = io.Copy(&s.said, stderr) }) // it ends with the server
	return s, nil
}

func (s *server) wait() error {
	s.reading.Wait()
	return s.cmd.Wait()
}
