//go:build lab && linux

package conform

import (
	"encoding/json"
	"flag"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/conformance"
	"github.com/verbena/verbena/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m, lab.Options{}) }

var only = flag.String("cases", "", "run only the two-ended cases that match this expression")

// twoEnded selects the cases in which a peer has a part.
func twoEnded() string {
	var ids []string
	for _, c := range (conformance.Options{Match: regexp.MustCompile(*only)}).Cases() {
		if c.TwoEnded {
			ids = append(ids, regexp.QuoteMeta(c.ID))
		}
	}
	return "^(" + strings.Join(ids, "|") + ")$"
}

// Each case runs twice, so each device is once the requester and once the responder.
func TestUserspaceFacesTheKernel(t *testing.T) {
	verbena := lab.Build(t, lab.Program{Package: lab.Module + "/cmd/verbena"})
	g := lab.Boot(t, lab.Config{})
	listener := g.Start(t, lab.Command(verbena, "conform", "--listen", g.IPv4.String()))
	listener.AwaitListen(t, 18530)

	run := lab.Host().Start(t, lab.Command(verbena, "conform", "--json", "--run", twoEnded(),
		"--device", "rxe:addr="+lab.HostIPv4.String(), "--peer", g.IPv4.String(), "--peer-device", lab.Device,
		"--require", "rc,uc,ud,srq", "--waivers", "waivers.yaml"))
	status := run.Status(t)
	var report conformance.Report
	require.NoError(t, json.Unmarshal([]byte(run.Stdout()), &report), run.Stderr())

	for _, result := range report.Cases {
		if result.Status == conformance.Failed {
			t.Errorf("%s\n%s", result.ID, result.Details())
		}
	}
	assert.Empty(t, report.Problems)
	assert.Zero(t, status)
	assert.Equal(t, g.Kernel.Release, report.Peer.Host.Kernel)
	assert.Equal(t, lab.Device, report.Peer.Name)
	assert.Greater(t, report.Passed, report.Total()*3/4, "too many cases were skipped or waived")
	t.Logf("%d passed in both roles, %d failed as expected and %d were skipped, in %.0f s",
		report.Passed, report.ExpectedFailures, report.Skipped, report.Seconds)
}
