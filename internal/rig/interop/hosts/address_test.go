//go:build lab && linux

package hosts

import (
	"fmt"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/netns"
)

// Servers listen on 0.0.0.0, and their clients dial the host's own address.
func TestAWildcardIsAllOfTheHostsAddresses(t *testing.T) {
	a, b := netns.Pair(t, 1500)
	a.IP("link add off0 type veth peer name off1", "address add 198.51.100.1/24 dev off0") // which stays down
	server, neighbour, remote := start(t, a), start(t, a), start(t, b)
	for i, wildcard := range []string{"0.0.0.0", "[::]", ""} {
		port := fmt.Sprint(":", 7000+i)
		server.do("listen", wildcard+port)
		for _, local := range []process{server, neighbour} {
			assert.Equal(t, "192.0.2.1 to 192.0.2.1", local.ask("dial", "192.0.2.1"+port))
			assert.Equal(t, "2001:db8::1 to 2001:db8::1", local.ask("dial", "[2001:db8::1]"+port))
			assert.Equal(t, "127.0.0.1 to 127.0.0.1", local.ask("dial", "127.0.0.1"+port))
		}
		assert.Equal(t, "192.0.2.2 to 192.0.2.1", remote.ask("dial", "192.0.2.1"+port))
		assert.Equal(t, "2001:db8::2 to 2001:db8::1", remote.ask("dial", "[2001:db8::1]"+port))
		assert.Regexp(t, "^EADDRINUSE", neighbour.ask("listen", "192.0.2.1"+port))
	}
	for _, client := range []process{server, neighbour, remote} {
		client.do("echo", 50_000)
	}

	neighbour.do("listen", "127.0.0.1:7100")
	assert.Regexp(t, "^ECONNREFUSED", remote.ask("dial", "192.0.2.1:7100"))
	neighbour.do("listen", ":7101")
	assert.Equal(t, "192.0.2.2 to 192.0.2.1", remote.ask("dial", "192.0.2.1:7101"))
}

func TestAWildcardFollowsTheHostsAddresses(t *testing.T) {
	a, b := netns.Pair(t, 1500)
	a.Sysctl("net/ipv6/conf/eth0/accept_dad", "1")
	a.Sysctl("net/ipv6/conf/eth0/router_solicitation_delay", "0")
	a.Sysctl("net/ipv6/neigh/eth0/retrans_time_ms", "500")
	server, client := start(t, a), start(t, b)
	a.IP("address add 2001:db8::7/64 dev eth0") // tentative for half a second
	server.do("listen", ":7000")
	assert.Equal(t, "2001:db8::2 to 2001:db8::7", client.reaches("[2001:db8::7]:7000"))

	for range 2 {
		a.IP("address add 192.0.2.7/24 dev eth0")
		assert.Equal(t, "192.0.2.2 to 192.0.2.7", client.reaches("192.0.2.7:7000"))
		client.do("close")
		a.IP("address del 192.0.2.7/24 dev eth0")
		assert.Equal(t, "192.0.2.2 to 192.0.2.1", client.ask("dial", "192.0.2.1:7000"))
	}
}

// A host may have one link-local address on two interfaces.
func TestZonesTellTwoInterfacesApart(t *testing.T) {
	a := netns.NewHost(t)
	server := start(t, a)
	var clients [2]process
	var indexes [2]int
	for i := range clients {
		b, netdev := netns.NewHost(t), fmt.Sprint("eth", i)
		netns.Cable(a, netdev, b, "up0", 1500)
		a.IP("address flush dev "+netdev, "address add fe80::1/64 nodad dev "+netdev)
		b.IP("address flush dev up0", "address add fe80::2/64 nodad dev up0")
		a.Do(func() {
			link, err := net.InterfaceByName(netdev)
			require.NoError(t, err)
			indexes[i] = link.Index
		})
		clients[i] = start(t, b)
	}
	server.do("listen", "[fe80::1%eth0]:7000")
	server.do("listen", fmt.Sprintf("[fe80::1%%%d]:7000", indexes[1]))
	assert.Regexp(t, "^EADDRINUSE", server.ask("listen", fmt.Sprintf("[fe80::1%%%d]:7000", indexes[0])))
	server.do("listen", ":7001")
	server.do("listen", "[fe80::1%eth0]:7002")
	assert.Regexp(t, "^ECONNREFUSED", clients[1].ask("dial", "[fe80::1%up0]:7002"))
	for i, client := range clients {
		seen := fmt.Sprintf("fe80::2%%eth%d to fe80::1%%eth%d", i, i)
		assert.Equal(t, seen, client.ask("dial", "[fe80::1%up0]:7000"))
		assert.Equal(t, seen, client.ask("dial", "[fe80::1%up0]:7001"))
		client.do("echo", 50_000)
		client.do("listen", ":7003")
		assert.Equal(t, "fe80::1%up0 to fe80::2%up0", server.ask("dial", fmt.Sprintf("[fe80::2%%%d]:7003", indexes[i])))
	}
}

func TestAnAddressWhoseUDPPortIsTaken(t *testing.T) {
	a, b := netns.Pair(t, 1500)
	a.Do(func() {
		holder, err := net.ListenPacket("udp", "192.0.2.1:4791")
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, holder.Close()) })
	})
	here, there := start(t, a), start(t, b)
	assert.Regexp(t, `^EADDRINUSE .*192\.0\.2\.1:4791.*listen on 127\.0\.0\.1`, here.ask("listen", ":7000"))
	here.do("listen", "127.0.0.1:7000")
	there.do("listen", ":7000")
	assert.Equal(t, "192.0.2.1 to 192.0.2.2", here.ask("dial", "192.0.2.2:7000"))
	assert.Regexp(t, "^EADDRINUSE", here.ask("listen", "192.0.2.1:7001"))
	here.do("echo", 50_000)
}

func TestErrnosBetweenHosts(t *testing.T) {
	a, _ := netns.Pair(t, 1500)
	node := start(t, a)
	assert.Regexp(t, "^EADDRNOTAVAIL", node.ask("listen", "192.0.2.2:7000"))
	assert.Regexp(t, "^ENETUNREACH", node.ask("dial", "198.51.100.1:7000"))
	assert.Regexp(t, "^ECONNREFUSED", node.ask("dial", "192.0.2.2:7000"), "no device is open there")
	assert.Regexp(t, "^ECONNREFUSED", node.ask("dial", "192.0.2.1:7000"))
}

func (p process) descriptors() int {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.PID()))
	require.NoError(p.t, err)
	return len(entries)
}

func TestThePortsOfABridgeCostAWildcardNothing(t *testing.T) {
	cost := func(containers int) int {
		h := netns.NewHost(t)
		h.IP("link add br0 up type bridge", "link set br0 addrgenmode none", "address add 192.0.2.1/24 dev br0")
		for i := range containers {
			netns.Cable(h, fmt.Sprint("veth", i), netns.NewHost(t), "eth0", 1500)
			h.IP(fmt.Sprintf("link set veth%d master br0", i))
		}
		h.IP("address flush dev br0 scope link")
		server := start(t, h)
		server.do("listen", ":7000")
		return server.descriptors()
	}
	const containers = 8
	assert.Less(t, cost(containers), cost(1)+containers)
}

func TestSixHundredConnectionsFitTheUsualLimitOfDescriptors(t *testing.T) {
	a, b := netns.Pair(t, 1500)
	for name, host := range map[string]*netns.Host{"the same host": a, "another host": b} {
		server, client := start(t, a), start(t, host)
		server.do("limit", 1024)
		client.do("limit", 1024)
		server.do("listen", "192.0.2.1:7000")
		for range 600 {
			require.Contains(t, client.ask("dial", "192.0.2.1:7000"), " to 192.0.2.1", name)
		}
		client.do("echo", 100)
		client.Kill()
		server.Kill()
	}
}
