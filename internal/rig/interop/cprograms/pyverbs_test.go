//go:build ctools && linux

package cprograms

import (
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// rdma-core's own tests. Debian has them among the documents of python3-pyverbs, in part compressed.
func TestPyverbs(t *testing.T) {
	const script = `cp -r /usr/share/doc/rdma-core/tests . && gunzip tests/*.gz && exec /usr/bin/python3 tests/run_tests.py -v`
	output := program{args: []string{"sh", "-c", script}, limit: 10 * time.Minute}.run(t)

	verdict := regexp.MustCompile(`\nRan (\d+) tests in .*\n\nOK \(skipped=(\d+)\)`).FindStringSubmatch(output)
	require.NotNil(t, verdict)
	ran, err := strconv.Atoi(verdict[1])
	require.NoError(t, err)
	skipped, err := strconv.Atoi(verdict[2])
	require.NoError(t, err)
	t.Logf("%d passed, %d skipped", ran-skipped, skipped)
	require.GreaterOrEqual(t, ran-skipped, 100)
}
