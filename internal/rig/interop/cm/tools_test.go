//go:build lab && linux

package cm

import (
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/lab"
)

func hostAndPort(a netip.AddrPort) (host, port string) {
	return a.Addr().String(), strconv.Itoa(int(a.Port()))
}

func TestRping(t *testing.T) {
	const lastPing = "ping data: rdma-ping-4: EFGH"
	eachPath(t, func(t *testing.T, ours, theirs side) {
		args := func(role string, at netip.AddrPort) []string {
			host, port := hostAndPort(at)
			return []string{role, "-a", host, "-p", port, "-C", "5", "-S", "5000", "-v", "-V"}
		}
		us := []string{verbena(t), "rping"}

		at := theirs.newAddress()
		server := startC(t, theirs, at.Port(), "rping", args("-s", at)...)
		ourPings := ours.Start(t, plain(append(us, args("-c", at)...)...)).Success(t)
		assert.Contains(t, server.Success(t), "server "+lastPing)

		at = ours.newAddress()
		server = ours.Start(t, plain(append(us, args("-s", at)...)...))
		server.Await(t, "listening on")
		theirPings := theirs.Run(t, "rping", args("-c", at)...)
		assert.Contains(t, server.Success(t), "5 pings with")

		assert.Contains(t, theirPings, lastPing)
		assert.True(t, strings.HasPrefix(ourPings, theirPings), "our pings are not those of the C program")
	})
}

// A link-local address has a zone, which each host spells in its own way.
func TestLinkLocal(t *testing.T) {
	linkLocal := func(n *lab.Node, netdev string) string {
		out := n.Run(t, "ip", "-6", "-o", "address", "show", "dev", netdev, "scope", "link")
		addr := regexp.MustCompile(`fe80:[0-9a-f:]+`).FindString(out)
		require.NotEmpty(t, addr, out)
		return addr
	}
	theirs := side{Node: newer(t).Node}
	for netdev, ours := range map[string]*lab.Node{"lab0": lab.Host(), "eth0": older(t).Node} {
		ourAddr, theirAddr := linkLocal(ours, netdev), linkLocal(theirs.Node, "eth0")
		at := theirs.newAddress().Port()
		port := strconv.Itoa(int(at))
		server := startC(t, theirs, at, "rping", "-s", "-a", theirAddr+"%eth0", "-p", port, "-C", "1")
		ours.Start(t, plain(verbena(t), "rping", "-c", "-a", theirAddr+"%"+netdev, "-p", port, "-C", "1", "-V")).Success(t)
		server.Success(t)

		server = ours.Start(t, plain(verbena(t), "rping", "-s", "-a", ourAddr+"%"+netdev, "-p", port))
		server.Await(t, "listening on")
		theirs.Run(t, "rping", "-c", "-a", ourAddr+"%eth0", "-p", port, "-C", "1", "-V")
		assert.Contains(t, server.Success(t), "1 ping")
	}
}

func TestClosedPort(t *testing.T) {
	eachPath(t, func(t *testing.T, ours, theirs side) {
		client := ours.Start(t, plain(verbena(t), "rping", "-c", "-a", theirs.addr.String(), "-p", "9"))
		assert.Equal(t, 1, client.Status(t))
		assert.Contains(t, client.Stderr(), "connection refused: nothing listens on that port (reason 8)")

		// The userspace device is there only while a program has it open.
		host, port := hostAndPort(ours.newAddress())
		server := ours.Start(t, plain(verbena(t), "rping", "-s", "-a", host, "-p", port))
		server.Await(t, "listening on")
		client = theirs.Start(t, lab.Command("rping", "-c", "-a", host, "-p", "9"))
		assert.NotZero(t, client.Status(t))
		assert.Contains(t, client.Stderr(), "RDMA_CM_EVENT_REJECTED, error 8")
	})
}

// bothRoles runs a C program, which takes -b, -s and -p, against our end of it.
func bothRoles(t *testing.T, ours, theirs side, name, success string, env []string, flags ...string) {
	start := func(role string, at netip.AddrPort) *lab.Process {
		cmd := plain(peer(t), name+"-"+role, at.String())
		cmd.Env = env
		return ours.Start(t, cmd)
	}
	args := func(flag string, at netip.AddrPort) []string {
		host, port := hostAndPort(at)
		if name == "udaddy" {
			return []string{flag, host}
		}
		return append([]string{flag, host, "-p", port}, flags...)
	}
	addressOn := func(s side) netip.AddrPort {
		if name == "udaddy" {
			return netip.AddrPortFrom(s.addr, 7174) // it takes no other
		}
		return s.newAddress()
	}
	device := fmt.Sprintf("on the %s device", ours.kind)

	at := addressOn(theirs)
	server := startC(t, theirs, at.Port(), name, args("-b", at)...)
	assert.Contains(t, start("client", at).Success(t), device)
	assert.Contains(t, server.Success(t), success)

	at = addressOn(ours)
	server = start("server", at)
	server.Await(t, "listening "+device)
	assert.Contains(t, theirs.Run(t, name, args("-s", at)...), success)
	server.Success(t)
}

func TestUcmatose(t *testing.T) {
	eachPath(t, func(t *testing.T, ours, theirs side) {
		bothRoles(t, ours, theirs, "ucmatose", "data transfers complete", []string{"CONNECTIONS=3"}, "-c", "3")
	})
}

func TestUdaddy(t *testing.T) {
	eachPath(t, func(t *testing.T, ours, theirs side) {
		bothRoles(t, ours, theirs, "udaddy", "data transfers complete", nil)
	})
}

// Each run goes more than twice round both buffers, and over IPv4 spends more
// credits than either side starts with. rstream prints its row only if every
// transfer was verified; its exit status does not tell.
func TestRstream(t *testing.T) {
	eachPath(t, func(t *testing.T, ours, theirs side) {
		count, size := "400", "700"
		if ours.addr.Is6() {
			count, size = "3", "100001"
		}
		bothRoles(t, ours, theirs, "rstream", "custom", []string{"COUNT=" + count, "SIZE=" + size},
			"-T", "v", "-T", "b", "-I", "1", "-C", count, "-S", size)
	})
}
