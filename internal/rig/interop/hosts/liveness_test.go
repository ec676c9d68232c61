//go:build lab && linux

package hosts

import (
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/netns"
)

var silence = flag.Duration("silence", 5*time.Second, "how long peers are paused or cut off; the defaults promise 30s")

// connected returns a client that is connected to a server at that address.
func connected(t *testing.T, from, to *netns.Host, address string) (client, server process) {
	client, server = start(t, from), start(t, to)
	server.do("listen", address)
	require.Contains(t, client.ask("dial", address), " to ")
	return client, server
}

// All calls sit out the same silence, side by side.
func TestEveryCallOutlastsASilence(t *testing.T) {
	var ends, checks []func()
	add := func(from, to *netns.Host, begin, end func(server process)) {
		client, server := connected(t, from, to, "192.0.2.1:7000")
		idle, closer, dialer := start(t, from), start(t, from), start(t, from)
		idle.do("keepalive", 100)
		for _, p := range []process{idle, closer} {
			require.Contains(t, p.ask("dial", "192.0.2.1:7000"), " to ")
		}
		begin(server)
		client.Say("echo", 100_000)
		dialer.Say("dial", "192.0.2.1:7000")
		closer.do("send", 10_000)
		closer.Say("close")
		ends = append(ends, func() { end(server) })
		checks = append(checks, func() {
			assert.Equal(t, "ok", client.Hear(), "Write and Read")
			assert.Contains(t, dialer.Hear(), " to 192.0.2.1", "Dial")
			assert.Equal(t, "ok", closer.Hear(), "Close")
			assert.Equal(t, "ok", idle.ask("echo", 10), "the keepalive")
		})
	}
	stop := func(server process) { server.Stop() }
	resume := func(server process) { server.Continue() }
	alone, _ := netns.Pair(t, 1500)
	add(alone, alone, stop, resume)
	a, b := netns.Pair(t, 1500)
	add(b, a, stop, resume)
	far, router, near := netns.Routed(t, 1500)
	add(near, far,
		func(process) { router.IP("route add blackhole 192.0.2.1", "route add blackhole 198.51.100.1") },
		func(process) { router.IP("route del blackhole 192.0.2.1", "route del blackhole 198.51.100.1") })

	time.Sleep(*silence)
	for _, step := range append(ends, checks...) {
		step()
	}
}

func TestAKilledPeerResetsTheConnection(t *testing.T) {
	a, b := netns.Pair(t, 1500)
	local, server := connected(t, a, a, "192.0.2.1:7000")
	local.Say("read")
	idle, sender := start(t, b), start(t, b)
	idle.do("keepalive", 100)
	sender.do("keepalive", -1)
	for _, p := range []process{idle, sender} {
		require.Contains(t, p.ask("dial", "192.0.2.1:7000"), " to ")
	}
	server.Kill()
	assert.Regexp(t, "^ECONNRESET", local.Hear())
	assert.Regexp(t, "^ECONNRESET", idle.ask("read"))
	assert.Regexp(t, "^ECONNRESET", sender.ask("echo", 10))
	local.do("close")
	idle.do("close")
}
