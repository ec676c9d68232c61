//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// RunPair runs a tool of rdma-core or perftest as a server on a free TCP port,
// and again as its client. It fails the test unless both succeed, and returns
// their output.
func (k *Kernel) RunPair(tool string, args ...string) string {
	k.t.Helper()
	port := k.freePort()
	start := func(more ...string) *Process {
		cmd := exec.CommandContext(k.t.Context(), tool, args...)
		cmd.Args = append(append(cmd.Args, "-p", strconv.Itoa(port)), more...)
		return k.Start(cmd)
	}
	server := start()
	for !listening(port) {
		select {
		case <-server.done: // at the latest after Patience
			k.t.Fatalf("fakekernel: %s ended before it listened: %v", tool, server.Wait())
		case <-time.After(2 * time.Millisecond):
		}
	}
	client := start("127.0.0.1")
	if err := client.Wait(); err != nil {
		k.t.Fatalf("%v\nthe server:\n%s", err, server.Output())
	}
	if err := server.Wait(); err != nil {
		k.t.Fatal(err)
	}
	return client.Output() + server.Output()
}

func (k *Kernel) freePort() int {
	ln, err := new(net.ListenConfig).Listen(k.t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		k.t.Fatal(err)
	}
	defer ln.Close()
	return ln.Addr().(*net.TCPAddr).Port
}

// listening looks a port up, because these servers take any connection for their client.
func listening(port int) bool {
	const listen = "0A"
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		for line := range strings.Lines(string(text)) {
			if f := strings.Fields(line); strings.HasSuffix(f[1], fmt.Sprintf(":%04X", port)) && f[3] == listen {
				return true
			}
		}
	}
	return false
}
