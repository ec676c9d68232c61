//go:build lab && linux

package kernelsuite

import (
	"encoding/json"
	"flag"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/conformance"
	"github.com/verbena/verbena/internal/rig/lab"
)

// Required keeps a driver from passing by offering less. A driver in process
// also has "register".
const Required = "active-port,rc,uc,ud,srq,atomics,inline,resize-cq,resize-srq,sqd,multicast,counters"

var whole = flag.Bool("whole", false, "run every conformance case, where emulation leaves time for only a sample")

// Sample returns one in n of the cases, or all with the flag -whole. It goes by
// the ID, so that a new case does not change which of the others run.
func Sample(n uint32) []conformance.Case {
	return slices.DeleteFunc(conformance.Cases(), func(c conformance.Case) bool {
		return !*whole && crc32.ChecksumIEEE([]byte(c.ID))%n != 0
	})
}

// Pattern matches just those cases.
func Pattern(cases []conformance.Case) string {
	var ids []string
	for _, c := range cases {
		ids = append(ids, regexp.QuoteMeta(c.ID))
	}
	return "^(" + strings.Join(ids, "|") + ")$"
}

// Run has a command in the guest run the cases, under those files of
// drivers/rxe/waivers, or paths from the repository's root. The command is "verbena
// conform" and its device. It returns how many cases passed.
//
// The cases that must pass get time for emulation. Those that the kernel must
// fail get little, since many fail by waiting.
func Run(t *testing.T, g *lab.Guest, command []string, cases []conformance.Case, waiverFiles ...string) int {
	var expecting, skipping, waived []string
	for _, name := range waiverFiles {
		path := "../../../../drivers/rxe/waivers/" + name
		if strings.Contains(name, "/") {
			path = "../../../../" + name
		}
		waivers, err := conformance.ReadWaivers(path)
		require.NoError(t, err)
		for _, w := range waivers {
			waived = append(waived, strings.ReplaceAll(regexp.QuoteMeta(w.Case), `\*`, ".*"))
		}
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		skips := filepath.Join(t.TempDir(), filepath.Base(name))
		require.NoError(t, os.WriteFile(skips, []byte(strings.ReplaceAll(string(text), "expect: fail", "expect: skip")), 0o600))
		expecting, skipping = append(expecting, "--waivers="+path), append(skipping, "--waivers="+skips)
	}
	isWaived := regexp.MustCompile("^(" + strings.Join(waived, "|") + ")$")
	deviations := slices.DeleteFunc(slices.Clone(cases), func(c conformance.Case) bool { return !isWaived.MatchString(c.ID) })

	kept := conform(t, g, slices.Concat(command, skipping, []string{"--timeout-scale=3", "--run=" + Pattern(cases)}))
	assert.Zero(t, kept.Restarts)
	broken := conform(t, g, slices.Concat(command, expecting, []string{"--timeout-scale=0.05", "--run=" + Pattern(deviations)}))
	t.Logf("of %d cases, %d passed in %.0f s, and %d failed as expected in %.0f s",
		len(cases), kept.Passed, kept.Seconds, broken.ExpectedFailures, broken.Seconds)
	assert.NotRegexp(t, "BUG:|Oops", g.Console())
	return kept.Passed
}

func conform(t *testing.T, g *lab.Guest, command []string) (report conformance.Report) {
	p := g.Start(t, lab.Cmd{Args: append(command, "--json")})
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
