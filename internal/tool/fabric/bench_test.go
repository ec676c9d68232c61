//go:build ctools && linux

package fabric_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/fabrictest"
)

// BenchmarkDiscover times whole runs of "verbena fabric discover" and of
// ibnetdiscover, in turns, on fat trees of 36 to 1,863 nodes. Both print the
// same format. ibnetdiscover runs as it comes, and with our window of 8.
func BenchmarkDiscover(b *testing.B) {
	verbena := filepath.Join(b.TempDir(), "verbena")
	out, err := exec.CommandContext(b.Context(), "go", "build", "-o", verbena, "../../../cmd/verbena").CombinedOutput()
	require.NoError(b, err, "%s", out)

	for _, k := range []int{4, 8, 12, 18} {
		plan := fabrictest.FatTree(k)
		b.Run(fmt.Sprintf("nodes=%d", len(plan.Nodes)), func(b *testing.B) {
			sim := fabrictest.StartSimulator(b, plan.Netfile())
			sim.StartSM(b)
			timed := func(cmd *exec.Cmd) float64 {
				start := time.Now()
				out, err := cmd.Output()
				elapsed := time.Since(start)
				require.NoError(b, err)
				require.Equal(b, len(plan.Nodes), strings.Count(string(out), "\nvendid="))
				require.Equal(b, 2*plan.Links(), strings.Count(string(out), "\n["))
				return elapsed.Seconds() * 1000
			}
			var ours, theirs, theirsWide []float64
			for b.Loop() {
				ours = append(ours, timed(exec.CommandContext(b.Context(), verbena, "fabric", "discover", "--format", "ibnetdiscover", "--device", "ibsim:"+sim.Name)))
				theirs = append(theirs, timed(sim.Client(b.Context(), b, "ibnetdiscover")))
				theirsWide = append(theirsWide, timed(sim.Client(b.Context(), b, "ibnetdiscover", "--outstanding_smps", "8")))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(ours), "verbena-ms")
			b.ReportMetric(median(theirs), "ibnetdiscover-ms")
			b.ReportMetric(median(theirsWide), "ibnetdiscover-o8-ms")
			b.ReportMetric(1000*median(ours)/float64(plan.Links()), "verbena-µs/link")
		})
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
