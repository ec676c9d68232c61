//go:build lab && linux

package cm

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/internal/rig/lab"
)

func rpingArgs(role string, at netip.AddrPort, count int) []string {
	host, port := hostAndPort(at)
	return []string{role, "-a", host, "-p", port, "-C", strconv.Itoa(count), "-S", "5000", "-V"}
}

func ourRping(t *testing.T, role string, at netip.AddrPort, count int) lab.Cmd {
	return plain(append([]string{verbena(t), "rping"}, rpingArgs(role, at, count)...)...)
}

func startOurServer(t *testing.T, s side, count int) (*lab.Process, netip.AddrPort) {
	at := s.newAddress()
	server := s.Start(t, ourRping(t, "-s", at, count))
	server.Await(t, "listening on")
	return server, at
}

// resent reads a capture, and counts the kernel's requests and those that it had to send
// again: after a NAK, or after a long wait for an answer. Its timer also fires for a
// request that it has only just sent, so its own counters would not tell.
func resent(t *testing.T, capture string, kernel netip.Addr) (requests, again int) {
	const firstResponse, lastResponse, firstDatagram, long = 13, 18, 100, 0.25
	out := lab.Host().Run(t, "tshark", "-r", capture, "-Y", "infiniband.bth && !icmp", "--disable-protocol", "rpcordma", "-T", "fields",
		"-e", "frame.time_relative", "-e", "ip.src", "-e", "infiniband.bth.opcode", "-e", "infiniband.bth.psn",
		"-e", "infiniband.bth.a", "-e", "infiniband.aeth.syndrome")
	unanswered := map[int]float64{} // by PSN, which is random for each QP
	for line := range strings.Lines(out) {
		var at float64
		var from string
		var opcode, psn, asks, syndrome int
		n, _ := fmt.Sscan(line, &at, &from, &opcode, &psn, &asks, &syndrome) // most have no syndrome
		require.GreaterOrEqual(t, n, 5, line)
		switch isResponse := opcode >= firstResponse && opcode <= lastResponse; {
		case opcode >= firstDatagram:
		case from != kernel.String() && isResponse:
			delete(unanswered, psn)
			if syndrome&0x60 == 0x60 {
				again++
			}
		case from == kernel.String() && !isResponse && asks == 1:
			requests++
			if since, ok := unanswered[psn]; ok && at-since > long {
				again++
			}
			unanswered[psn] = at
		}
	}
	return requests, again
}

func isRunning(p *lab.Process) bool {
	select {
	case <-p.Done():
		return false
	default:
		return true
	}
}

func TestProcessesOnOneAddressWhileOthersAreKilledAndStopped(t *testing.T) {
	const each, pings, maxVictims = 8, 25, 400
	ours, theirs := side{Node: lab.Host(), addr: lab.Host().IPv4}, side{Node: newer(t).Node, addr: newer(t).IPv4}
	// A victim is started before each server, so they have slots below and among those.
	var victims, workers []*lab.Process
	var ourServers, theirServers []netip.AddrPort
	for range each {
		victim, _ := startOurServer(t, ours, 1)
		victims = append(victims, victim)
		server, at := startOurServer(t, ours, pings)
		ourServers = append(ourServers, at)
		at = theirs.newAddress()
		theirServers = append(theirServers, at)
		workers = append(workers, server, startC(t, theirs, at.Port(), "rping", rpingArgs("-s", at, pings)...))
	}
	require.NoError(t, victims[each-1].Signal(syscall.SIGSTOP))
	capture := newer(t).Capture(t)

	for i := range each {
		workers = append(workers,
			theirs.Start(t, lab.Command("rping", rpingArgs("-c", ourServers[i], pings)...)),
			ours.Start(t, ourRping(t, "-c", theirServers[i], pings)))
	}
	killed := 0
	for ; killed < maxVictims && (killed < 2*each || slices.ContainsFunc(workers, isRunning)); killed++ {
		victims[0].Kill()
		victim, _ := startOurServer(t, ours, 1)
		victims = append(victims[1:], victim)
		if killed%2 == 0 {
			require.NoError(t, victim.Signal(syscall.SIGSTOP))
		}
		time.Sleep(50 * time.Millisecond) // which leaves the guest a processor
	}
	for _, worker := range workers {
		assert.NotContains(t, worker.Success(t)+worker.Stderr(), "mismatch")
	}
	for _, victim := range victims {
		victim.Kill()
	}
	requests, again := resent(t, capture.Stop(t), theirs.addr)
	t.Logf("%d processes were killed, half of them stopped before; the kernel sent %d requests", killed, requests)
	assert.GreaterOrEqual(t, requests, 2*each*2*pings)
	assert.Zero(t, again, "requests that the kernel had to send again")
}

func TestWhereThePortCannotBeShared(t *testing.T) {
	host, guest := side{Node: lab.Host(), addr: lab.Host().IPv4}, side{Node: newer(t).Node, addr: newer(t).IPv4}
	inUserspace := func(cmd lab.Cmd, options string) lab.Cmd {
		cmd.Env = []string{"VERBENA_DEVICE=rxe:addr=" + guest.addr.String() + options}
		return cmd
	}

	t.Run("with the kernel's rxe", func(t *testing.T) {
		refused := guest.Start(t, inUserspace(ourRping(t, "-s", guest.newAddress(), 1), ""))
		assert.Equal(t, 1, refused.Status(t))
		assert.Contains(t, refused.Stderr(), "is held by the kernel's rdma_rxe")

		server, at := startOurServer(t, host, 3)
		guest.Start(t, inUserspace(ourRping(t, "-c", at, 3), ",port=auto")).Success(t)
		server.Success(t)
	})

	t.Run("with another user", func(t *testing.T) {
		holder, err := cm.Listen(t.Context(), host.newAddress().String())
		require.NoError(t, err)
		defer holder.Close()
		refused := host.Start(t, ourRping(t, "-s", host.newAddress(), 1))
		assert.Equal(t, 1, refused.Status(t))
		assert.Regexp(t, "is held by .*user root.*use another address", refused.Stderr())

		client := host.Start(t, ourRping(t, "-c", holder.Addr(), 1))
		request, err := holder.Next(t.Context())
		require.NoError(t, err)
		require.NoError(t, request.Reject(nil))
		assert.Equal(t, 1, client.Status(t))
		assert.Contains(t, client.Stderr(), "rejected it")
	})
}

func TestTheKernelAnswersKeepAlivesAndIgnoresInquiries(t *testing.T) {
	theirs := side{Node: newer(t).Node, addr: newer(t).IPv4}
	at := theirs.newAddress()
	startC(t, theirs, at.Port(), "rping", rpingArgs("-s", at, 1)...)
	conn, err := cm.Dial(t.Context(), at.String(), cm.WithKeepAlive(time.Millisecond))
	require.NoError(t, err)
	defer conn.Close()
	awaitMore := func(name string, n uint64) {
		count := func() uint64 {
			counters, err := conn.Context().QueryCounters(1)
			require.NoError(t, err)
			return counters[name]
		}
		want := count() + n
		require.Eventually(t, func() bool { return count() >= want }, time.Minute, time.Millisecond, name)
	}
	awaitMore("rx_packets", 2)

	// A keepalive that has no answer is sent again with an inquiry.
	network, err := iface.Query(conn.Context(), faults.Def, iface.V(1, 0))
	require.NoError(t, err)
	defer network.Release()
	network.Table.Impair(faults.Network{Loss: 1})
	awaitMore("keepalives", 3)
	network.Table.Impair(faults.Network{})
	awaitMore("rx_packets", 1)
	require.NoError(t, conn.Err())
	require.NoError(t, conn.Disconnect(t.Context()))
}
