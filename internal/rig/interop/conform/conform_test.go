//go:build lab && linux

package conform

import (
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/conformance"
	"github.com/verbena/verbena/conformance/conformancetest"
	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/internal/rig/interop/kernelsuite"
	"github.com/verbena/verbena/internal/rig/lab"
)

func TestMain(m *testing.M) { lab.Main(m, lab.Options{}) }

// sample selects among the cases in which a peer has a part. Every call to the
// guest's end is emulated, so all of them take minutes.
func sample() *regexp.Regexp {
	return regexp.MustCompile(kernelsuite.Pattern(slices.DeleteFunc(kernelsuite.Sample(8), func(c conformance.Case) bool {
		return !c.TwoEnded || slices.Contains(c.Needs, "xrc")
	})))
}

// Each case runs twice, so each device is once the requester and once the responder.
func TestUserspaceFacesTheKernel(t *testing.T) {
	waivers, err := conformance.ReadWaivers("waivers.yaml")
	require.NoError(t, err)
	verbena := lab.Build(t, lab.Program{Package: lab.Module + "/cmd/verbena"})
	g := lab.Boot(t, lab.Config{})
	g.Start(t, lab.Command(verbena, "conform", "--listen", g.IPv4.String())).AwaitListen(t, 18530)

	report := conformancetest.Run(t, conformance.Named("rxe:addr="+lab.HostIPv4.String()), conformance.Options{
		Match: sample(), Peer: g.IPv4.String(), PeerDevice: lab.Device, Require: []string{"rc", "uc", "ud", "srq"}, Waivers: waivers,
		Rerun: func(id string) string { return "go test -tags lab -whole -run '" + t.Name() + "/" + id + "$'" },
	})
	assert.Equal(t, g.Kernel.Release, report.Peer.Host.Kernel)
	assert.Equal(t, lab.Device, report.Peer.Name)
	assert.Greater(t, report.Passed, report.Total()*3/4, "too many cases were skipped or waived")
	t.Logf("%d passed in both roles, %d failed as expected and %d were skipped, in %.0f s",
		report.Passed, report.ExpectedFailures, report.Skipped, report.Seconds)
}
