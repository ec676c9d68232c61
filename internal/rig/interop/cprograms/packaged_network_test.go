//go:build ctools && lab && linux

package cprograms

import (
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/netns"
)

// libfabric offers msg and rdm only on the addresses of interfaces other than loopback,
// so this runs on a host that has one, as a container does.
func TestPackagedLibfabric(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ device, options, provider string }{
		{sharedMemory, "-e msg -S 65536", "verbs"},
		{udp, "-e msg -S 1", "verbs"},
		{sharedMemory, "-e rdm -S 100 -m tagged", "verbs;ofi_rxm"},
		{udp, "-e rdm -S 300000", "verbs;ofi_rxm"},
		{udp, "-e dgram -S 1024", "verbs"},
	} {
		t.Run(c.options+" on "+c.device, func(t *testing.T) {
			t.Parallel()
			const defaultPort = "47592"
			host, _ := netns.Pair(t, 1500)
			p := packaged(c.device, "fi_pingpong -p %s %s -c -I 10", c.provider, c.options)
			host.Do(func() {
				server := p.start(t)
				server.await(t, listensOnTCP(defaultPort))
				for _, side := range []*process{p.to("127.0.0.1").start(t), server} {
					side.exit(t)
					// It prints this once it has checked all data.
					require.Regexp(t, `#sent +#ack.*\n\S+ +10 +=10 `, side.output())
					if c.provider == "verbs" || !lostFarewell(t, side) {
						side.wait(t)
					}
				}
			})
		})
	}
}

// lostFarewell reports whether fi_pingpong met a race of libfabric's rxm after its results.
// If the peer disconnects between rxm's polls of its CQ and of its events, rxm destroys the QP
// and then misses the completion of its last send. That has gone with the QP, as on a ConnectX.
func lostFarewell(t *testing.T, p *process) bool {
	t.Helper()
	return p.exit(t).ExitStatus() == int(syscall.ECANCELED) && strings.Contains(p.output(), "cq_readerr: Work Request Flushed Error")
}

// UCX reads a datagram's header by the IP version that the completion gives.
func TestPackagedUCXOverIPv6(t *testing.T) {
	t.Parallel()
	netns.NewHost(t).Do(func() { ucxPerftest(t, "rxe:addr=::1", "-t am_lat -x ud_verbs -d rxe_user:1") })
}

func TestPackagedUdaddy(t *testing.T) {
	t.Parallel()
	const itsOnlyPort = "7174"
	netns.NewHost(t).Do(func() {
		server, client := pair(t, packaged("", "udaddy -c 4 -C 5"), holdsCMPort(itsOnlyPort), packaged("", "udaddy -c 4 -C 5 -s 127.0.0.1"))
		for _, output := range []string{server, client} {
			assert.Contains(t, output, "data transfers complete\n")
			assert.Contains(t, output, "return status 0\n")
		}
	})
}

func TestPackagedMckey(t *testing.T) {
	t.Parallel()
	const line = "mckey -m 233.252.0.7 -b %v -C 5 %s"
	host, _ := netns.Pair(t, 1500)
	host.Do(func() {
		receiver, sender := pair(t,
			packaged(udp, line, host.IPv4, "").lineBuffered(), prints("joined dgid"),
			packaged(udp, line, host.IPv4, "-s"))
		assert.Contains(t, receiver, "receiving data transfers\ndata transfers complete\n")
		assert.Contains(t, sender, "initiating data transfers\ndata transfers complete\n")
	})
}

// The kernel's Soft-RoCE holds the port so. A C program cannot tell its peer of another.
func TestPackagedProgramsConnectWhileTheRoCEPortIsTaken(t *testing.T) {
	t.Parallel()
	netns.NewHost(t).Do(func() {
		holder, err := net.ListenPacket("udp4", ":4791")
		require.NoError(t, err)
		defer holder.Close()
		pingpong(t, "", "ibv_rc_pingpong -g 1 -c")
		pingpong(t, "", "ibv_ud_pingpong -g 1 -c")
		pingpong(t, udp, "ibv_rc_pingpong -g 1 -c")
	})
}
