//go:build lab && linux

package pvrdma_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/lab"
)

// checkCM connects by address, to ucmatose and then to our own server. There is
// one connection at a time, because QEMU takes a datagram that arrives while it
// sends one for the daemon's answer.
func checkCM(t *testing.T, g *lab.Guest) {
	peer := lab.Build(t, lab.Program{Package: "../cm/testdata/peer"})
	ours := func(role, port string) *lab.Process {
		return g.Start(t, lab.Cmd{Args: []string{peer, "ucmatose-" + role, ipv4 + ":" + port}, Env: []string{"CONNECTIONS=1", "POLL=1"}})
	}

	server := g.Start(t, lab.Command("ucmatose", "-b", ipv4, "-p", "7001"))
	g.Sh(t, `until rdma resource show cm_id | grep -q 'LISTEN.*:7001\b'; do sleep 0.05; done`)
	require.Contains(t, ours("client", "7001").Success(t), "on the kernel device")
	require.Contains(t, server.Success(t), "data transfers complete")

	// As a client ucmatose asks for a read depth of 1, which librdmacm refuses here.
	require.Regexp(t, `max_qp_rd_atom:\s+0\n`, g.Run(t, "ibv_devinfo", "-v"))
	server = ours("server", "7002")
	server.Await(t, "listening on the kernel device")
	ours("client", "7002").Success(t)
	server.Success(t)
}
