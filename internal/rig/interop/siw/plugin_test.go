//go:build lab && linux

package siw_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/internal/rig/lab"
)

// The host has no driver of its own for the device, and the plugin's cm moves its QP.
func TestRpingThroughAPlugin(t *testing.T) {
	const lastPing = "ping data: rdma-ping-4: EFGH"
	g := guest(t)
	host := lab.Build(t, lab.Program{Package: lab.Module + "/cmd/verbena"})
	us := []string{host, "rping", "--plugin", withLibibverbs(t, "/cmd/verbena-driver-ibverbs"), "--plugin-timeout=2m", "--device=plugin:" + lab.SiwDevice}
	args := func(role, port string) []string {
		return []string{role, "-a", g.IPv4.String(), "-p", port, "-C", "5", "-S", "5000", "-v", "-V"}
	}
	server := g.Start(t, lab.Command("rping", args("-s", "7400")...))
	server.AwaitListen(t, 7400)
	g.Start(t, plain(append(us, args("-c", "7400")...)...)).Success(t)
	assert.Contains(t, server.Success(t), "server "+lastPing)

	server = g.Start(t, plain(append(us, args("-s", "7401")...)...))
	server.Await(t, "listening on")
	assert.Contains(t, g.Run(t, "rping", args("-c", "7401")...), lastPing)
	assert.Contains(t, server.Success(t), "5 pings with")
}
