//go:build lab && linux

package host

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/netns"
)

func TestMain(m *testing.M) { netns.Main(m, nil) }

func mtuOn(t *testing.T, h *netns.Host, from, to netip.Addr, probe bool) (mtu int) {
	h.Do(func() { mtu = PathMTU(t.Context(), from, to, probe) })
	return mtu
}

func TestPathMTUFollowsTheRouteAndTheZone(t *testing.T) {
	a, b := netns.Pair(t, 9000)
	assert.Equal(t, 9000, mtuOn(t, a, a.IPv4, b.IPv4, false))
	a.IP("route add 192.0.2.2/32 dev eth0 mtu 1400", "route add 2001:db8::2/128 dev eth0 mtu 1300")
	assert.Equal(t, 1400, mtuOn(t, a, a.IPv4, b.IPv4, false))
	assert.Equal(t, 1300, mtuOn(t, a, netip.Addr{}, b.IPv6, false))
	assert.Zero(t, mtuOn(t, a, a.IPv4, addr("198.51.100.1"), false), "no route")

	netns.Cable(a, "eth1", b, "eth1", 2000)
	a.IP("address add fe80::1/64 dev eth0", "address add fe80::1/64 dev eth1")
	assert.Equal(t, 9000, mtuOn(t, a, addr("fe80::1"), addr("fe80::2%eth0"), false))
	assert.Equal(t, 2000, mtuOn(t, a, addr("fe80::1%eth1"), addr("fe80::2"), false))
}

func TestAProbeFindsTheNarrowestLink(t *testing.T) {
	a, router, b := netns.Routed(t, 9000)
	// A second router, b, narrows the path once more.
	c := netns.NewHost(t)
	netns.Cable(b, "to-c", c, "eth0", 2000)
	router.IP("link set to-b mtu 4000", "route add default via 198.51.100.1", "route add default via 2001:db8:1::1")
	b.Sysctl("net/ipv4/ip_forward", "1")
	b.Sysctl("net/ipv6/conf/all/forwarding", "1")
	b.IP("address add 203.0.113.254/24 dev to-c", "address add 2001:db8:2::fe/64 dev to-c")
	for from, to := range map[netip.Addr]netip.Addr{a.IPv4: addr("203.0.113.1"), a.IPv6: addr("2001:db8:2::1")} {
		assert.Equal(t, 9000, mtuOn(t, a, from, to, false))
		assert.Equal(t, 2000, mtuOn(t, a, from, to, true))
	}
}

func TestOnlyAWideRouteThroughARouterIsProbedAndOnlyOnce(t *testing.T) {
	routed := func(t testing.TB, mtu int) (a, b *netns.Host) {
		a, _, b = netns.Routed(t, mtu)
		return a, b
	}
	for name, c := range map[string]struct {
		network     func(testing.TB, int) (a, b *netns.Host)
		mtu, probes int
	}{
		"a neighbour":    {netns.Pair, 9000, 0},
		"a narrow route": {routed, 1500, 0},
		"a wide route":   {routed, 9000, 1},
	} {
		a, b := c.network(t, c.mtu)
		var discard *net.UDPConn
		var err error
		b.Do(func() { discard, err = net.ListenUDP("udp4", &net.UDPAddr{Port: discardPort}) })
		require.NoError(t, err)
		defer discard.Close()
		for range 3 {
			assert.Equal(t, c.mtu, mtuOn(t, a, a.IPv4, b.IPv4, true), name)
		}
		a.Do(func() {
			last, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(b.IPv4, discardPort)))
			require.NoError(t, err)
			defer last.Close()
			_, err = last.Write([]byte("."))
			require.NoError(t, err)
		})
		require.NoError(t, discard.SetDeadline(time.Now().Add(20*time.Second)))
		probes := 0
		for {
			n, err := discard.Read(make([]byte, c.mtu))
			require.NoError(t, err)
			if n == 1 {
				break
			}
			probes++
		}
		assert.Equal(t, c.probes, probes, name)
	}
}
