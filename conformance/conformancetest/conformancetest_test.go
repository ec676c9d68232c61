package conformancetest_test

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/conformance"
	"github.com/verbena/verbena/conformance/conformancetest"
	_ "github.com/verbena/verbena/drivers/rxe"
)

var harness = conformance.Named("rxe:")

func BenchmarkUserspace(b *testing.B) { conformancetest.Benchmark(b, harness) }

var waive = flag.String("waive", "", "the case that TestSome expects to fail")

func TestSome(t *testing.T) {
	o := conformance.Options{Match: regexp.MustCompile("^pd/")}
	if *waive != "" {
		o.Waivers = []conformance.Waiver{{Case: *waive, Expect: conformance.ExpectFailure, Reason: "staged"}}
	}
	assert.Positive(t, conformancetest.Run(t, harness, o).Total())
}

// self runs this test binary.
func self(t *testing.T, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(cmd.Environ(), "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestAFailureFailsTheTestAndSaysHowToRerunIt(t *testing.T) {
	id := conformance.Options{Match: regexp.MustCompile("^pd/")}.Cases()[0].ID
	out, err := self(t, "-test.run=^TestSome$", "-waive="+id)
	require.Error(t, err)
	assert.Contains(t, out, "--- FAIL: TestSome/"+id+" ")
	rerun := regexp.MustCompile(`rerun:  go test -run '(.*)'`).FindStringSubmatch(out)
	require.NotNil(t, rerun, out)

	out, err = self(t, "-test.v", "-test.run="+rerun[1])
	require.NoError(t, err, out)
	assert.Equal(t, 1, strings.Count(out, "--- PASS: TestSome/"), out)
}

func TestAProblemFailsTheTest(t *testing.T) {
	out, err := self(t, "-test.run=^TestSome$", "-waive=no/such-case")
	require.Error(t, err)
	assert.Contains(t, out, `unknown case "no/such-case"`)
}

func TestBenchmarksRun(t *testing.T) {
	out, err := self(t, "-test.run=^$", "-test.bench=.", "-test.benchtime=2x")
	require.NoError(t, err, out)
	assert.Equal(t, 8, strings.Count(out, "allocs/op"), out)
}
