//go:build lab && linux

package rxe_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/internal/rig/lab"
)

const pingpongPort = 18515

func verbena(t *testing.T, args ...string) lab.Cmd {
	t.Helper()
	return lab.Command(lab.Build(t, lab.Program{Package: lab.Module + "/cmd/verbena"}), args...)
}

// pingpong runs verbena on the host against the C tool in the guest, in both roles.
func pingpong(t *testing.T, n network, kind string, iterations int, flags string) {
	t.Helper()
	shared := append(strings.Fields(flags), "-c", "-n", strconv.Itoa(iterations))
	ours := func(t *testing.T, host ...string) *lab.Process {
		return lab.Host().Start(t, verbena(t, slices.Concat([]string{"pingpong", "-d", n.device(), "--type", kind}, shared, host)...))
	}
	theirs := func(t *testing.T, host ...string) *lab.Process {
		return guest(t).Start(t, lab.Command("ibv_"+kind+"_pingpong", slices.Concat([]string{"-g", strconv.Itoa(n.gidIndex)}, shared, host)...))
	}
	finish := func(t *testing.T, ends ...*lab.Process) {
		for _, p := range ends {
			out := p.Success(t)
			assert.Contains(t, out, fmt.Sprint(iterations, " iters in "))
			assert.NotContains(t, out, "invalid data") // the C tools say so, and exit with 0
			assert.Regexp(t, `remote address: .*GID (::ffff:)?(`+n.host.String()+`|`+n.guest.String()+`)\n`, out)
		}
	}
	t.Run(flags+"/client", func(t *testing.T) {
		server := theirs(t)
		server.AwaitListen(t, pingpongPort)
		// The C server listens on IPv4 only, whatever its GID is.
		finish(t, ours(t, guest(t).IPv4.String()), server)
	})
	t.Run(flags+"/server", func(t *testing.T) {
		server := ours(t)
		server.Await(t, "listening")
		finish(t, theirs(t, n.host.String()), server)
	})
}

func TestRCPingpong(t *testing.T) {
	overBothIPVersions(t, func(t *testing.T, n network) {
		for _, size := range []int{1, 1024, 1025, 65536} {
			pingpong(t, n, "rc", 10, fmt.Sprint("-s ", size))
		}
		pingpong(t, n, "rc", 10, "-s 10000 -m 4096")
	})
}

func TestUCPingpong(t *testing.T) {
	overBothIPVersions(t, func(t *testing.T, n network) { pingpong(t, n, "uc", 20, "-s 4097") })
}

func TestUDPingpong(t *testing.T) {
	overBothIPVersions(t, func(t *testing.T, n network) { pingpong(t, n, "ud", 20, "-s 1023") })
}

func TestSRQPingpong(t *testing.T) {
	overBothIPVersions(t, func(t *testing.T, n network) { pingpong(t, n, "srq", 100, "-s 2049 -q 16") })
}
