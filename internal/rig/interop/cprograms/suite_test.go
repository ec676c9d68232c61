//go:build ctools && linux

package cprograms

import (
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The suite calls package verbs, drivers/ibverbs calls the library, and that calls
// package verbs again, in a second Go runtime.
func TestConformanceThroughTheLibrary(t *testing.T) {
	withLibibverbs := filepath.Join(scratchDir(t), "verbena")
	require.NoError(t, runTool([]string{"CGO_ENABLED=1"}, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-w",
		"-tags", "ibverbs", "-o", withLibibverbs, module+"/cmd/verbena"))

	output := program{args: []string{withLibibverbs, "conform", "--device", "ibverbs:rxe_user"}, limit: 10 * time.Minute}.run(t)
	verdict := regexp.MustCompile(`PASS: (\d+) passed, 0 failed, 0 failed as expected, .*`).FindStringSubmatch(output)
	require.NotNil(t, verdict)
	t.Log(verdict[0])
	passed, err := strconv.Atoi(verdict[1])
	require.NoError(t, err)
	require.Greater(t, passed, 1200, "the device offers less than it did")
}
