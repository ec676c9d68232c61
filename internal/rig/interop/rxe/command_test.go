//go:build lab && linux

package rxe_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/internal/rig/lab"
)

func TestPerfBetweenTwoHosts(t *testing.T) {
	overBothIPVersions(t, func(t *testing.T, n network) {
		for _, test := range []string{"send-lat", "write-bw"} {
			// The kernel's device, whose GID perf must choose by the IP version.
			server := guest(t).Start(t, verbena(t, "perf", "--listen", "-d", lab.Device))
			server.Await(t, "listening")
			client := verbena(t, "perf", test, "--sizes", "8,5000", "-n", "20", "--verify", "-d", n.device(), n.guest.String())
			out := lab.Host().Start(t, client).Success(t)
			assert.Regexp(t, `(?s) 8 +20 .*verified\n.* 5000 +20 .*verified\n`, out)
			assert.Equal(t, out, server.Success(t))
		}
	})
}

func TestLoopbackDeviceIsExplained(t *testing.T) {
	g := guest(t)
	server := lab.Host().Start(t, verbena(t, "pingpong", "-d", "rxe:"))
	server.Await(t, "listening")
	g.Start(t, lab.Command("ibv_rc_pingpong", "-g", "1", lab.HostIPv4.String()))
	assert.Equal(t, 1, server.Status(t))
	assert.Contains(t, server.Stderr(), "use --device rxe:addr=192.0.2.1")
}
