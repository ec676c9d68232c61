//go:build lab && linux

package plugin_test

import (
	"debug/elf"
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

func TestMain(m *testing.M) { lab.Main(m, lab.Options{}) }

// required is all that the driver has in process, but for register.
const required = "active-port,rc,uc,ud,srq,atomics,inline,resize-cq,resize-srq,sqd,window-1,window-2,multicast,counters"

// The suite runs with the waivers that the driver has in process, and no others.
var waiverFiles = []string{"linux.yaml", "linux-6.12.yaml", "libibverbs.yaml"}

func TestLibibverbsThroughAPlugin(t *testing.T) {
	verbena := lab.Build(t, lab.Program{Package: lab.Module + "/cmd/verbena"})
	driver := lab.Build(t, lab.Program{Package: lab.Module + "/cmd/verbena-driver-ibverbs", Tags: []string{"ibverbs"}, Cgo: true})
	assert.Empty(t, libraries(t, verbena), "the host is static")
	assert.Contains(t, libraries(t, driver), "libibverbs.so.1")
	g := lab.Boot(t, lab.Config{})

	var expecting, skipping, deviations []string
	for _, name := range waiverFiles {
		path := "../../../drivers/rxe/waivers/" + name
		waivers, err := conformance.ReadWaivers(path)
		require.NoError(t, err)
		for _, w := range waivers {
			deviations = append(deviations, strings.ReplaceAll(regexp.QuoteMeta(w.Case), `\*`, ".*"))
		}
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		skips := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(skips, []byte(strings.ReplaceAll(string(text), "expect: fail", "expect: skip")), 0o600))
		expecting, skipping = append(expecting, "--waivers="+path), append(skipping, "--waivers="+skips)
	}
	conform := func(args ...string) (report conformance.Report) {
		p := g.Start(t, lab.Command(verbena, append([]string{
			"conform", "--json", "--plugin", driver, "--plugin-timeout=2m", "--device=plugin:rxe0", "--require", required,
		}, args...)...))
		<-p.Done() // the suite has limits of its own
		require.NoError(t, json.Unmarshal([]byte(p.Stdout()), &report), p.Stderr())
		for _, result := range report.Cases {
			if result.Status == conformance.Failed {
				t.Errorf("%s: %s", result.ID, result.Details())
			}
		}
		assert.Empty(t, report.Problems)
		assert.Zero(t, p.Status(t))
		t.Logf("%d passed, %d skipped and %d failed as expected, in %.0f s", report.Passed, report.Skipped, report.ExpectedFailures, report.Seconds)
		return report
	}
	// The cases that must pass get time for emulation. Those that the kernel must
	// fail get little, since many fail by waiting.
	assert.Zero(t, conform(append(skipping, "--timeout-scale=3")...).Restarts)
	conform(append(expecting, "--timeout-scale=0.05", "--run=^("+strings.Join(deviations, "|")+")$")...)
	assert.NotRegexp(t, "BUG:|Oops", g.Console())
}

func libraries(t *testing.T, program string) []string {
	file, err := elf.Open(program)
	require.NoError(t, err)
	defer file.Close()
	names, err := file.ImportedLibraries()
	require.NoError(t, err)
	return names
}
