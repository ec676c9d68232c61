//go:build ctools && linux && (amd64 || arm64)

package mlx_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/mlx/internal/model"
	"github.com/verbena/verbena/internal/rig/rdmacore"
)

// compile builds a program of testdata, and returns its path.
func compile(t *testing.T, name string) string {
	program := filepath.Join(t.TempDir(), name)
	out, err := exec.CommandContext(t.Context(), "gcc", "-O1", "-Wall", "-Werror", "-o", program, "testdata/"+name+".c", "-libverbs", "-lmlx5").CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

func TestModelScattersToTheCQE(t *testing.T) {
	program := compile(t, "scatter")
	for settings, want := range map[string]string{
		"MLX5_SCATTER_TO_CQE=0 SIGNAL_ALL=1": "",
		"MLX5_CQE_SIZE=64":                   "send32 ",
		"MLX5_CQE_SIZE=64 SIGNAL_ALL=1":      "send32 read32 add8 ",
		"MLX5_CQE_SIZE=128 SIGNAL_ALL=1":     "send32 read32 send33 read33 send64 read64 add8 ",
	} {
		t.Run(settings, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), program)
			cmd.Env = append(append(cmd.Environ(), rdmacore.Setting(t)), strings.Fields(settings)...)
			require.Equal(t, want, newDevice(t, model.Config{}).Run(cmd))
		})
	}
}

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
				args := append(strings.Fields(c.command), "-d", model.Name)
				if gidFlag := map[bool]string{true: "-g", false: "-x"}[strings.HasPrefix(c.command, "ibv_")]; !config.InfiniBand {
					args = append(args, gidFlag, "0")
				}
				out := newDevice(t, config).RunPair(args[0], args[1:]...)
				require.Contains(t, out, c.want)
				require.NotContains(t, out, "invalid data") // which -c only prints
			})
		}
	}
}
