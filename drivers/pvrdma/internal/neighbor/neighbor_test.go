//go:build ctools && linux

package neighbor_test

import (
	"log"
	"net/netip"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/pvrdma/internal/neighbor"
	"github.com/verbena/verbena/internal/rig/netns"
)

func TestMain(m *testing.M) {
	if !netns.Inside() {
		status, err := netns.Rerun()
		if err != nil {
			log.Fatal(err)
		}
		os.Exit(status)
	}
	if err := netns.Prepare(); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

func TestResolveOnARealLink(t *testing.T) {
	const ours, theirs = "02:00:00:00:00:01", "02:00:00:00:00:02"
	require.NoError(t, netns.IP(
		"netns add far",
		"link add near address "+ours+" type veth peer name far address "+theirs+" netns far",
		"address add 192.0.2.1/24 dev near", "address add 192.0.2.11/24 dev near",
		"address add 2001:db8::1/64 dev near nodad", "address add fe80::1/64 dev near nodad",
		"netns exec far ip address add 192.0.2.2/24 dev far", "netns exec far ip address add 192.0.2.3/24 dev far",
		"netns exec far ip address add 2001:db8::2/64 dev far nodad", "netns exec far ip address add fe80::2/64 dev far nodad",
		"link set near up", "netns exec far ip link set far up",
		"route add 198.51.100.0/24 via 192.0.2.3",
	))
	t.Cleanup(func() { require.NoError(t, netns.IP("link delete near", "netns delete far")) })
	resolve := func(source, destination string) (string, error) {
		mac, err := neighbor.Resolve("near", netip.MustParseAddr(source), netip.MustParseAddr(destination))
		return mac.String(), err
	}
	for _, c := range []struct{ name, source, destination, want string }{
		{"IPv4 neighbour", "192.0.2.1", "192.0.2.2", theirs},
		{"known neighbour", "192.0.2.1", "192.0.2.2", theirs},
		{"behind a router", "192.0.2.1", "198.51.100.7", theirs},
		{"IPv6 neighbour", "2001:db8::1", "2001:db8::2", theirs},
		{"link-local neighbour", "fe80::1", "fe80::2", theirs},
		{"the source itself", "192.0.2.1", "192.0.2.1", ours},
		{"another address of this host", "192.0.2.1", "192.0.2.11", ours},
	} {
		mac, err := resolve(c.source, c.destination)
		require.NoError(t, err, c.name)
		require.Equal(t, c.want, mac, c.name)
	}
	_, err := resolve("192.0.2.1", "192.0.2.99")
	require.ErrorIs(t, err, unix.EHOSTUNREACH)
	_, err = resolve("2001:db8::1", "2001:db8:1::1")
	require.ErrorContains(t, err, "no route")
	_, err = resolve("192.0.2.1", "2001:db8::2")
	require.ErrorContains(t, err, "different IP versions")
}
