//go:build lab && linux

package cm

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/verbena/verbena/internal/rig/lab"
)

func TestMain(m *testing.M) {
	lab.Main(m, lab.Options{Kernels: []lab.Kernel{lab.Linux612, lab.Linux61}})
}

var (
	// The C programs run on newer, and our kernel path on older.
	newer = lab.Shared(lab.Config{Kernel: lab.Linux612})
	older = lab.Shared(lab.Config{Kernel: lab.Linux61})
)

func verbena(t *testing.T) string {
	return lab.Build(t, lab.Program{Package: lab.Module + "/cmd/verbena"})
}

func peer(t *testing.T) string { return lab.Build(t, lab.Program{Package: "./testdata/peer"}) }

// side is where one end runs.
type side struct {
	*lab.Node
	addr netip.Addr
	kind string // of its device
}

var lastPort uint16 = 7000

func (s side) newAddress() netip.AddrPort {
	lastPort++
	return netip.AddrPortFrom(s.addr, lastPort)
}

// eachPath runs test for both of our paths to the C side, in both IP versions.
func eachPath(t *testing.T, test func(t *testing.T, ours, theirs side)) {
	c := newer(t).Node
	for _, ours := range []side{{Node: lab.Host(), kind: "userspace"}, {Node: older(t).Node, kind: "kernel"}} {
		t.Run(ours.kind+"/IPv4", func(t *testing.T) { test(t, side{ours.Node, ours.IPv4, ours.kind}, side{c, c.IPv4, "kernel"}) })
		t.Run(ours.kind+"/IPv6", func(t *testing.T) { test(t, side{ours.Node, ours.IPv6, ours.kind}, side{c, c.IPv6, "kernel"}) })
	}
}

// startC starts a C server, and waits until the kernel lists its listener.
func startC(t *testing.T, s side, port uint16, name string, args ...string) *lab.Process {
	server := s.Start(t, lab.Command(name, args...))
	s.Sh(t, fmt.Sprintf(`until rdma resource show cm_id | grep -q 'LISTEN.*:%d\b'; do sleep 0.05; done`, port))
	return server
}

// plain returns a command of ours, which needs no privilege.
func plain(args ...string) lab.Cmd { return lab.Cmd{Args: args, PlainUser: true} }
