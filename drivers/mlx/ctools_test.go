//go:build ctools && linux && (amd64 || arm64)

package mlx_test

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

	"github.com/verbena/verbena/drivers/mlx/internal/model"
)

// The model is as believable as it is good enough for the programs of rdma-core
// and perftest, unmodified and through the real libmlx5.
func TestModelServesLibmlx5(t *testing.T) {
	for _, c := range []struct{ command, want string }{
		{"ibv_rc_pingpong -c -n 100 -s 20000", "100 iters"},
		{"ibv_rc_pingpong -c -n 100 -s 16 -e", "100 iters"},
		{"ibv_rc_pingpong -c -n 100 -N", "100 iters"},
		{"ibv_uc_pingpong -c -n 100", "100 iters"},
		{"ibv_ud_pingpong -c -n 100 -s 1000", "100 iters"},
		{"ibv_srq_pingpong -c -n 200", "200 iters"},
		{"ibv_xsrq_pingpong -n 100", "success"},
		{"ib_write_bw -F -n 300 -s 65536", " 65536      300 "},
		{"ib_read_bw -F -n 100 -s 4096", " 4096       100 "},
	} {
		for link, config := range links {
			t.Run(link+"/"+c.command, func(t *testing.T) {
				device, port := newDevice(t, config), freePort(t)
				args := append(strings.Fields(c.command), "-d", model.Name, "-p", strconv.Itoa(port))
				if gidFlag := map[bool]string{true: "-g", false: "-x"}[strings.HasPrefix(c.command, "ibv_")]; !config.InfiniBand {
					args = append(args, gidFlag, "0")
				}
				server := device.Start(exec.CommandContext(t.Context(), args[0], args[1:]...))
				require.Eventually(t, func() bool { return listening(port) }, time.Minute, 5*time.Millisecond, "%s", outputOf{server})
				client := device.Start(exec.CommandContext(t.Context(), args[0], append(args[1:], "127.0.0.1")...))
				require.NoError(t, client.Wait(), "%s", outputOf{server})
				require.NoError(t, server.Wait())
				require.Contains(t, client.Output(), c.want)
				require.NotContains(t, client.Output()+server.Output(), "invalid data") // which -c only prints
			})
		}
	}
}

type outputOf struct{ process interface{ Output() string } }

func (o outputOf) String() string { return o.process.Output() }

func freePort(t *testing.T) int {
	ln, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer ln.Close()
	return ln.Addr().(*net.TCPAddr).Port
}

// listening looks a port up, because these servers take any connection for their client.
func listening(port int) bool {
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		for line := range strings.Lines(string(text)) {
			if f := strings.Fields(line); strings.HasSuffix(f[1], fmt.Sprintf(":%04X", port)) && f[3] == "0A" {
				return true
			}
		}
	}
	return false
}
