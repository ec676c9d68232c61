//go:build ctools && linux

package pvrdma_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/pvrdma/internal/model"
)

// The model is only worth testing against if the C provider works on it too.
func TestTheCToolsRunOnTheModel(t *testing.T) {
	for _, c := range []struct {
		version    int
		tool, want string
	}{
		{17, "ibv_rc_pingpong -g 0 -n 50 -c", "50 iters in"},
		{20, "ibv_rc_pingpong -g 0 -n 50 -c -e -s 20000", "50 iters in"},
		{20, "ibv_srq_pingpong -g 0 -n 50 -c -q 4", "50 iters in"},
		{20, "ib_write_bw -x 0 -n 50 -s 4096 -I 0", "BW average"},
		{20, "ib_read_bw -x 0 -n 50 -s 4096", "BW average"},
		{20, "ib_atomic_bw -x 0 -n 50", "BW average"},
	} {
		t.Run(c.tool, func(t *testing.T) {
			k, port := model.Start(t, model.Options{Version: c.version}), freePort(t)
			args := append(strings.Fields(c.tool), "-p", strconv.Itoa(port))
			server := k.Start(exec.CommandContext(t.Context(), args[0], args[1:]...))
			require.Eventually(t, func() bool { return listening(port) }, time.Minute, time.Millisecond)
			require.Contains(t, k.Run(exec.CommandContext(t.Context(), args[0], append(args[1:], "127.0.0.1")...)), c.want)
			require.NoError(t, server.Wait())
			require.NotContains(t, server.Output(), "invalid data")
		})
	}
}

func freePort(t *testing.T) int {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// listening looks without connecting, since the servers accept only once.
func listening(port int) bool {
	v4, _ := os.ReadFile("/proc/net/tcp")
	v6, _ := os.ReadFile("/proc/net/tcp6")
	const listen = "0A"
	for line := range strings.Lines(string(v4) + string(v6)) {
		if f := strings.Fields(line); strings.HasSuffix(f[1], fmt.Sprintf(":%04X", port)) && f[3] == listen {
			return true
		}
	}
	return false
}
