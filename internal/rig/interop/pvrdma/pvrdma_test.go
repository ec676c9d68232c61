//go:build lab && linux

package pvrdma_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/lab"
)

func TestOnTheRealKernelDriver(t *testing.T) {
	g := boot(t)

	t.Run("verbena devices", func(t *testing.T) {
		verbena := lab.Build(t, lab.Program{Package: lab.Module + "/cmd/verbena"})
		out := g.Run(t, verbena, "devices", "-v", "--device", "pvrdma:"+adapter)
		for _, want := range []string{adapter, linkLocal, ipv4, "verbs"} {
			require.Contains(t, out, want)
		}
		require.NotRegexp(t, `interface +xrc`, out)
	})

	t.Run("cm", func(t *testing.T) { checkCM(t, g) })

	peer := lab.Build(t, lab.Program{Package: "./testdata/peer"})
	port := 18515
	for _, c := range []struct {
		kind, gid string
		flags     []string
	}{
		{"rc", "1", []string{"-s", "1000"}},
		{"rc", "0", []string{"-s", "20000"}},
		{"ud", "1", []string{"-s", "900"}},
		{"srq", "1", []string{"-s", "1000", "-q", "4"}},
	} {
		// With -c, our client compares every byte that comes back with what it sent.
		tool, ours := []string{"ibv_" + c.kind + "_pingpong"}, []string{peer, "-t", c.kind}
		for role, ends := range map[string][2][]string{"client": {tool, ours}, "server": {ours, tool}} {
			t.Run(fmt.Sprint(c.kind, " on GID ", c.gid, " as ", role), func(t *testing.T) {
				port++
				flags := append([]string{"-c", "-n", "40", "-g", c.gid, "-p", strconv.Itoa(port)}, c.flags...)
				server := g.Start(t, lab.Cmd{Args: slices.Concat(ends[0], flags)})
				server.AwaitListen(t, port)
				client := g.Start(t, lab.Cmd{Args: slices.Concat(ends[1], flags, []string{"127.0.0.1"})})
				for _, out := range []string{client.Success(t), server.Success(t)} {
					require.Contains(t, out, "40 iters in")
					require.NotContains(t, out, "invalid data")
				}
			})
		}
	}
	require.NotRegexp(t, `BUG|WARNING|Oops|vmw_pvrdma 0000`, g.Console(), "the kernel's driver complained")
}
