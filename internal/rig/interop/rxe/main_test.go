//go:build lab && linux

package rxe_test

import (
	"net/netip"
	"testing"

	"github.com/verbena/verbena/internal/rig/lab"
)

func TestMain(m *testing.M) { lab.Main(m, lab.Options{}) }

// Large frames, so that every path MTU can be tried.
var guest = lab.Shared(lab.Config{MTU: 9000})

// A network is one IP version between the host and the guest.
type network struct {
	host, guest netip.Addr
	gidIndex    int // the guest's
	group       netip.Addr
	options     string // further ones of the userspace device
}

// device names the userspace device on the host's address.
func (n network) device() string { return "rxe:addr=" + n.host.String() + n.options }

func overBothIPVersions(t *testing.T, test func(*testing.T, network)) {
	t.Helper()
	g := guest(t)
	t.Run("IPv4", func(t *testing.T) {
		test(t, network{lab.HostIPv4, g.IPv4, lab.GIDIndexIPv4, netip.MustParseAddr("233.252.0.1"), ""})
	})
	t.Run("IPv6", func(t *testing.T) {
		test(t, network{lab.HostIPv6, g.IPv6, lab.GIDIndexIPv6, netip.MustParseAddr("ff0e::db8:0:1"), ""})
	})
}
