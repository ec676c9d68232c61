//go:build ctools && linux

package pvrdma_test

import (
	"strings"
	"testing"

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
			args := strings.Fields(c.tool)
			out := model.Start(t, model.Options{Version: c.version}).RunPair(args[0], args[1:]...)
			require.Contains(t, out, c.want)
			require.NotContains(t, out, "invalid data")
		})
	}
}
