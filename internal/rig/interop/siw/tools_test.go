//go:build lab && linux

package siw_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/internal/rig/lab"
)

func withLibibverbs(t *testing.T, pkg string) string {
	return lab.Build(t, lab.Program{Package: lab.Module + pkg, Tags: []string{"ibverbs"}, Cgo: true})
}

func verbena(t *testing.T) string { return withLibibverbs(t, "/cmd/verbena") }
func peer(t *testing.T) string    { return withLibibverbs(t, "/internal/rig/interop/cm/testdata/peer") }

func plain(args ...string) lab.Cmd { return lab.Cmd{Args: args, PlainUser: true} }

func TestRping(t *testing.T) { pingBothWays(t, 7100, verbena(t), "rping") }

// pingBothWays runs our command against the C rping, on four ports from the first.
func pingBothWays(t *testing.T, firstPort int, us ...string) {
	const lastPing = "ping data: rdma-ping-4: EFGH"
	g := guest(t)
	args := func(role, host string, port int) []string {
		return []string{role, "-a", host, "-p", strconv.Itoa(port), "-C", "5", "-S", "5000", "-v", "-V"}
	}
	for i, host := range []string{g.IPv4.String(), g.IPv6.String()} {
		port := firstPort + 2*i
		server := g.Start(t, lab.Command("rping", args("-s", host, port)...))
		server.AwaitListen(t, port)
		ourPings := g.Start(t, plain(append(us, args("-c", host, port)...)...)).Success(t)
		assert.Contains(t, server.Success(t), "server "+lastPing)

		server = g.Start(t, plain(append(us, args("-s", "::", port+1)...)...))
		server.Await(t, "listening on")
		theirPings := g.Run(t, "rping", args("-c", host, port+1)...)
		assert.Contains(t, server.Success(t), "5 pings with")
		assert.Contains(t, theirPings, lastPing)
		assert.True(t, strings.HasPrefix(ourPings, theirPings), "our pings are not those of the C program")
	}
}

// Each run goes more than twice round both buffers, and the first spends more credits
// than either side starts with. rstream prints its row only if every transfer was verified.
func TestRstream(t *testing.T) {
	g := guest(t)
	host := g.IPv4.String()
	for i, run := range [][2]string{{"500", "700"}, {"3", "100001"}} {
		port := 7200 + 3*i
		ours := func(role string, port int) lab.Cmd {
			cmd := plain(peer(t), "rstream-"+role, fmt.Sprint(host, ":", port))
			cmd.Env = []string{"COUNT=" + run[0], "SIZE=" + run[1]}
			return cmd
		}
		theirs := func(role string, port int) lab.Cmd {
			return lab.Command("rstream", role, host, "-p", strconv.Itoa(port), "-T", "v", "-T", "b", "-I", "1", "-C", run[0], "-S", run[1])
		}
		server := g.Start(t, theirs("-b", port))
		server.AwaitListen(t, port)
		assert.Contains(t, g.Start(t, ours("client", port)).Success(t), "on the kernel device")
		assert.Contains(t, server.Success(t), "custom")

		server = g.Start(t, ours("server", port+1))
		server.Await(t, "listening")
		assert.Contains(t, g.Start(t, theirs("-s", port+1)).Success(t), "custom")
		server.Success(t)
	}
}

func TestRsocketServerWritesFirstAndCloses(t *testing.T) { scenario(t, "download") }

func TestADialEndsWithItsContext(t *testing.T) {
	// What goes to this neighbour is lost on the lab's bridge.
	guest(t).Sh(t, "ip neighbour add 192.0.2.99 lladdr 02:00:00:00:00:99 dev eth0")
	scenario(t, "abandon")
}

func scenario(t *testing.T, name string) {
	g := guest(t)
	g.Start(t, plain(peer(t), name, g.IPv4.String()+":0")).Success(t)
}

func TestPerf(t *testing.T) {
	g := guest(t)
	for _, test := range []string{"send-lat", "write-bw", "read-bw", "send-bw"} {
		args := []string{verbena(t), "perf", test, "--size=3000", "--iters=100", "--verify", "--events"}
		if test != "send-lat" {
			args = append(args, "--qps=2", "--depth=8")
		}
		assert.Regexp(t, test+` +3000 +100 .*verified`, g.Start(t, plain(args...)).Success(t))
	}
}

func TestDoctorAndPingpongSayHowToConnect(t *testing.T) {
	g := guest(t)
	assert.Regexp(t, `ok +iwarp +siw0 port 1: .*only through cm, by the addresses of eth0`, g.Run(t, verbena(t), "doctor"))
	server := g.Start(t, lab.Command(verbena(t), "pingpong", "--port=7300"))
	server.AwaitListen(t, 7300)
	client := g.Start(t, lab.Command(verbena(t), "pingpong", "--port=7300", g.IPv4.String()))
	assert.NotZero(t, client.Status(t))
	assert.NotZero(t, server.Status(t))
	assert.Contains(t, server.Stderr()+client.Stderr(), "connects only through package cm")
}

func TestABondThatFailsOverChangesTheAddress(t *testing.T) {
	g := guest(t)
	g.Modprobe(t, "dummy", "bonding")
	g.Sh(t, `ip link add pair type bond mode active-backup fail_over_mac active
		for port in first second; do ip link add $port type dummy; ip link set $port master pair; done
		ip address add 198.51.100.2/24 dev pair; ip link set pair up; rdma link add siw1 type siw netdev pair`)
	t.Cleanup(func() { g.Sh(t, "rdma link delete siw1") })
	watcher := g.Start(t, lab.Command(peer(t), "addr-change", "198.51.100.2:0"))
	watcher.Await(t, "connected")
	g.Sh(t, "ip link set pair type bond active_slave second")
	watcher.Success(t)
}
