package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/verbena/verbena/internal/tool/perf"
)

type tool int

const (
	verbenaPerf tool = iota
	ucxPerftest
	fiPingpong
	systemCalls
)

const (
	firstPort = 13337
	loopback  = "127.0.0.1"
	timeLimit = time.Minute // for one measurement, beyond -duration
)

// commands returns the command lines of the two ends.
func (p probe) commands(port string, duration time.Duration) (server, client []string) {
	size, count := strconv.Itoa(p.size), strconv.Itoa(p.count)
	switch p.tool {
	case verbenaPerf:
		both := []string{verbenaPath, "perf", "--device", p.config, "--port", port}
		return slices.Concat(both, []string{"--listen", "--bind", loopback}),
			append(both, p.test, loopback, "--size", size, "--qps", strconv.Itoa(p.qps), "--duration", duration.String(),
				"--events="+strconv.FormatBool(p.events), "--json")
	case ucxPerftest:
		server = []string{"ucx_perftest", "-t", p.test, "-s", size, "-n", count, "-w", strconv.Itoa(p.count / 10), "-f", "-v", "-p", port}
		return server, slices.Concat(server, []string{loopback})
	default:
		both := []string{"fi_pingpong", "-p", p.config, "-e", "rdm", "-S", size, "-I", count}
		return slices.Concat(both, []string{"-B", port}), append(both, "-P", port, loopback)
	}
}

// parse returns the microseconds a message from a client's output. For a
// ping-pong that is half a round trip.
func (t tool) parse(out []byte) (us float64, err error) {
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	last := lines[len(lines)-1]
	switch t {
	case verbenaPerf:
		var r perf.Result
		if err = json.Unmarshal(out, &r); r.Latency != nil {
			us = r.Mean
		} else if r.Throughput != nil {
			us = 1 / r.MmsgPerSecond
		}
	case ucxPerftest: // the last column is the overall message rate
		var perSecond float64
		if perSecond, err = strconv.ParseFloat(last[strings.LastIndex(last, ",")+1:], 64); perSecond > 0 {
			us = 1e6 / perSecond
		}
	default: // bytes, #sent, #ack, total, time, MB/sec, usec/xfer, Mxfers/sec
		if columns := strings.Fields(last); len(columns) == 8 {
			us, err = strconv.ParseFloat(columns[6], 64)
		}
	}
	if err != nil || us <= 0 {
		return 0, fmt.Errorf("no figure in the output %q", out)
	}
	return us, nil
}

// take runs a probe's two ends, each pinned to its processor.
func (b *bench) take(p probe) (float64, error) {
	if p.tool == systemCalls {
		return b.bareUDP(p)
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeLimit+2*b.duration)
	defer cancel()
	b.port++ // the last one may linger in TIME-WAIT
	port := firstPort + b.port%10_000
	pinned := func(cpu int, args []string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, "taskset", append([]string{"--cpu-list", strconv.Itoa(cpu)}, args...)...)
		cmd.Env = slices.Concat(os.Environ(), strings.Fields(p.env),
			[]string{"LC_ALL=C", "UCX_NET_DEVICES=lo", "UCX_TLS=" + p.config, "FI_UDP_IFACE=lo"})
		return cmd
	}
	serverArgs, clientArgs := p.commands(strconv.Itoa(port), b.duration)
	server, client := pinned(b.cpus[0], serverArgs), pinned(b.cpus[1], clientArgs)
	if p.oneCore {
		client = pinned(b.cpus[0], clientArgs)
	}
	var serverSaid, clientSaid bytes.Buffer
	server.Stdout, server.Stderr, client.Stderr = &serverSaid, &serverSaid, &clientSaid
	if err := server.Start(); err != nil {
		return 0, err
	}
	ended := make(chan error, 1)
	go func() { ended <- server.Wait() }()
	for !listening(port) {
		select {
		case err := <-ended:
			return 0, fmt.Errorf("the server did not listen: %w", errors.Join(err, errors.New(serverSaid.String())))
		case <-time.After(10 * time.Millisecond):
		}
	}
	out, err := client.Output()
	if err != nil {
		cancel()
	}
	if serverErr := <-ended; err != nil || serverErr != nil {
		return 0, fmt.Errorf("%w\nclient: %s%s\nserver: %s", errors.Join(err, serverErr), out, &clientSaid, &serverSaid)
	}
	return p.tool.parse(out)
}

func listening(port int) bool {
	v4, _ := os.ReadFile("/proc/net/tcp") // without either, the server's time limit ends the wait
	v6, _ := os.ReadFile("/proc/net/tcp6")
	for line := range strings.Lines(string(v4) + string(v6)) {
		if f := strings.Fields(line); len(f) > 3 && strings.HasSuffix(f[1], fmt.Sprintf(":%04X", port)) && f[3] == "0A" {
			return true
		}
	}
	return false
}
