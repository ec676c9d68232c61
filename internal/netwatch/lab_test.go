//go:build lab && linux

package netwatch

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/netns"
)

func TestMain(m *testing.M) { netns.Main(m, nil) }

// reports holds a Watcher in each call until the test takes the links.
type reports struct {
	t     *testing.T
	links chan []Link
}

func newReports(t *testing.T) reports { return reports{t, make(chan []Link, 1)} }

func (r reports) add(links []Link) {
	select {
	case r.links <- links:
	case <-r.t.Context().Done():
	}
}

// await returns the first report on a link that is as wanted. One that is
// missing is the zero Link.
func (r reports) await(name string, wanted func(Link) bool) Link {
	r.t.Helper()
	timeout := time.After(20 * time.Second)
	for {
		var link Link
		select {
		case links := <-r.links:
			if i := slices.IndexFunc(links, func(l Link) bool { return l.Name == name }); i >= 0 {
				link = links[i]
			}
		case <-timeout:
			r.t.Fatal("the change was not reported")
		}
		if wanted(link) {
			return link
		}
	}
}

func has(addr string) func(Link) bool {
	return func(l Link) bool { return slices.Contains(l.Addrs, netip.MustParseAddr(addr)) }
}

func watchOn(t *testing.T, h *netns.Host) reports {
	r := newReports(t)
	h.Do(func() { t.Cleanup(Watch(r.add).Close) })
	return r
}

func TestEveryChangeInTheCallersNamespaceIsReported(t *testing.T) {
	a, b := netns.Pair(t, 9000)
	r := watchOn(t, a)
	link := r.await("eth0", func(Link) bool { return true })
	assert.True(t, link.Up && link.Carrier && !link.Loopback)
	assert.Equal(t, 9000, link.MTU)
	assert.Equal(t, 10000, link.Speed(), "what a veth claims")
	assert.Subset(t, link.Addrs, []netip.Addr{a.IPv4, a.IPv6})

	a.IP("address add 192.0.2.9 peer 192.0.2.10 dev eth0", "address delete 192.0.2.9 peer 192.0.2.10 dev eth0")
	r.await("eth0", has("192.0.2.9"))
	r.await("eth0", func(l Link) bool { return !has("192.0.2.9")(l) })

	a.IP("link add br0 type bridge", "link set eth0 master br0", "link set eth0 nomaster",
		"address add 192.0.2.1/30 dev eth0", "address delete 192.0.2.1/30 dev eth0", "link set eth0 mtu 1500")
	link = r.await("eth0", func(l Link) bool { return l.MTU == 1500 })
	assert.Contains(t, link.Addrs, a.IPv4, "neither a bridge nor its twin takes an address away")

	b.IP("link set eth0 down")
	r.await("eth0", func(l Link) bool { return l.Up && !l.Carrier })
	a.IP("link set eth0 down", "link set eth0 up", "link delete eth0")
	r.await("eth0", func(l Link) bool { return l.Index != 0 && !l.Up })
	r.await("eth0", func(l Link) bool { return l.Up })
	r.await("eth0", func(l Link) bool { return l.Index == 0 })
}

func TestCloseClosesTheSocket(t *testing.T) {
	w := Watch(func([]Link) {})
	w.Close()
	assert.ErrorIs(t, w.socket.file.Close(), os.ErrClosed)
}

func TestATentativeAddressIsLeftOut(t *testing.T) {
	a, _ := netns.Pair(t, 1500)
	a.Sysctl("net/ipv6/conf/eth0/accept_dad", "1")
	a.Sysctl("net/ipv6/conf/eth0/dad_transmits", "100")
	r := watchOn(t, a)
	a.IP("address add 2001:db8::9/64 dev eth0", "address add 192.0.2.9/24 dev eth0")
	assert.False(t, has("2001:db8::9")(r.await("eth0", has("192.0.2.9"))))
}

func TestChangesThatOverflowTheSocketAreNotLost(t *testing.T) {
	a, _ := netns.Pair(t, 1500)
	r := watchOn(t, a)
	var commands []string
	for i := range 1000 {
		commands = append(commands, fmt.Sprint("link set eth0 mtu ", 2000+i))
	}
	a.IP(append(commands, "address delete 192.0.2.1/24 dev eth0", "address add 192.0.2.9/24 dev eth0")...)
	link := r.await("eth0", has("192.0.2.9"))
	assert.Equal(t, 2999, link.MTU)
	assert.NotContains(t, link.Addrs, a.IPv4)
}

func TestPollingFindsAChange(t *testing.T) {
	r := newReports(t)
	w := &Watcher{changed: r.add, closing: make(chan struct{})}
	w.startPolling(5 * time.Millisecond)
	t.Cleanup(w.Close)
	require.NoError(t, netns.IP("address add 192.0.2.9/32 dev lo"))
	r.await("lo", has("192.0.2.9"))
	require.NoError(t, netns.IP("address delete 192.0.2.9/32 dev lo"))
	r.await("lo", func(l Link) bool { return !has("192.0.2.9")(l) })
}
