//go:build lab && linux

package rxe_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/lab"
)

// installRun lays out the command and its libraries as the release archive does, so that a
// user without a cache can run it, and returns the command's path.
func installRun(t *testing.T) string {
	t.Helper()
	prefix := filepath.Join(lab.ShareDir, "verbena")
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(prefix)) })
	install := verbena(t, "run", "--install", prefix+"/lib/verbena")
	// Only the command's cache moves. Go's stays, or all would be compiled again.
	goCache := strings.TrimSpace(lab.Host().Run(t, "go", "env", "GOCACHE"))
	install.Env = []string{"XDG_CACHE_HOME=" + t.TempDir(), "GOCACHE=" + goCache}
	lab.Host().Start(t, install).Success(t)

	command := prefix + "/bin/verbena"
	require.NoError(t, os.Mkdir(filepath.Dir(command), 0o755))
	lab.Host().Run(t, "cp", install.Args[0], command)
	return command
}

// One command line serves on the kernel's device and on ours.
func TestCPingpongUnderRun(t *testing.T) {
	g := guest(t)
	line := []string{"ibv_rc_pingpong", "-g", strconv.Itoa(lab.GIDIndexIPv4), "-s", "5000", "-n", "10", "-c", "-e"}
	run := []string{installRun(t), "run", "--device", "rxe:addr=" + lab.HostIPv4.String(), "--"}

	server := g.Start(t, lab.Cmd{Args: line})
	server.AwaitListen(t, pingpongPort)
	client := lab.Host().Start(t, lab.Cmd{Args: slices.Concat(run, line, []string{g.IPv4.String()}), PlainUser: true})
	finish := func(p *lab.Process, peer string) {
		out := p.Success(t)
		assert.Contains(t, out, "10 iters in ")
		assert.NotContains(t, out, "invalid data")
		assert.Regexp(t, `remote address: .*GID ::ffff:`+peer+`\n`, out)
	}
	finish(client, g.IPv4.String())
	finish(server, lab.HostIPv4.String())
}
