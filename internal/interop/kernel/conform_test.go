//go:build lab && linux

package kernel_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/conformance"
	"github.com/verbena/verbena/internal/lab"
)

const (
	waiverDir = "../../../drivers/rxe/waivers/"
	// required keeps a driver from passing by offering less.
	required = "active-port,rc,uc,ud,srq,atomics,inline,register,resize-cq,resize-srq,sqd,window-1,window-2,multicast,counters"
)

func TestConformance(t *testing.T) {
	static, linked := staticVerbena(t), verbenaWithLibibverbs(t)
	onEachKernel(t, func(t *testing.T, kernel string, g *lab.Guest) {
		files := []string{waiverDir + "linux.yaml", waiverDir + "linux-" + kernel + ".yaml"}
		t.Run("native", func(t *testing.T) { conform(t, g, static, "rxe0", files) })
		t.Run("ibverbs", func(t *testing.T) { conform(t, g, linked, "ibverbs:rxe0", append(files, waiverDir+"libibverbs.yaml")) })
	})
}

// conform runs the whole suite in two parts. The cases that must pass get time
// for emulation. Those that must fail get little, since many fail by waiting.
func conform(t *testing.T, g *lab.Guest, verbena, device string, files []string) {
	var expecting, skipping, deviations []string
	for _, path := range files {
		waivers, err := conformance.ReadWaivers(path)
		require.NoError(t, err)
		for _, w := range waivers {
			deviations = append(deviations, strings.ReplaceAll(regexp.QuoteMeta(w.Case), `\*`, ".*"))
		}
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		skips := filepath.Join(t.TempDir(), "skips.yaml")
		require.NoError(t, os.WriteFile(skips, []byte(strings.ReplaceAll(string(text), "expect: fail", "expect: skip")), 0o600))
		expecting, skipping = append(expecting, "--waivers="+path), append(skipping, "--waivers="+skips)
	}
	run := func(args ...string) (report conformance.Report) {
		p := g.Start(t, lab.Command(verbena, append([]string{"conform", "--device", device, "--require", required}, args...)...))
		<-p.Done() // the suite has limits of its own
		require.NoError(t, json.Unmarshal([]byte(p.Stdout()), &report), p.Stderr())
		for _, result := range report.Cases {
			if result.Status == conformance.Failed {
				t.Errorf("%s: %s", result.ID, result.Details())
			}
		}
		assert.Empty(t, report.Problems)
		assert.Zero(t, p.Status(t))
		return report
	}
	kept := run(append(skipping, "--json", "--timeout-scale=3")...)
	assert.Zero(t, kept.Restarts)
	broken := run(append(expecting, "--json", "--timeout-scale=0.05", "--run=^("+strings.Join(deviations, "|")+")$")...)
	t.Logf("%d passed in %.0f s; %d failed as expected in %.0f s", kept.Passed, kept.Seconds, broken.ExpectedFailures, broken.Seconds)
	assert.NotRegexp(t, "BUG:|Oops", g.Console())
}
