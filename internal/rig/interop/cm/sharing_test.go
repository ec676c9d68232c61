//go:build lab && linux

package cm

import (
	"net/netip"
	"regexp"
	"slices"
	"strconv"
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

// resent returns how often the kernel's requester has gone back, on a NAK or a timeout.
func resent(t *testing.T, s side) (times int) {
	counters := regexp.MustCompile(`(?:rcvd_seq_err|completer_retry_err) (\d+)`).FindAllStringSubmatch(s.Run(t, "rdma", "statistic", "show"), -1)
	require.Len(t, counters, 2)
	for _, c := range counters {
		n, err := strconv.Atoi(c[1])
		require.NoError(t, err)
		times += n
	}
	return times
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
	const each, pings, maxVictims = 8, 100, 400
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
	before := resent(t, theirs)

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
	t.Logf("%d processes were killed, half of them stopped before", killed)
	assert.Equal(t, before, resent(t, theirs), "times that the kernel has sent packets again")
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
