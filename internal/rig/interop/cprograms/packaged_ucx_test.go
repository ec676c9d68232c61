//go:build ctools && linux

package cprograms

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// ucxSettings are what a user has to add to those of "verbena run".
func ucxSettings() []string {
	if *otherRelease == "" {
		return nil
	}
	// UCX 1.22 fences by a read with a key that only mlx5 devices have, on any device.
	return []string{"UCX_FENCE_MODE=weak"}
}

// onlyVerbs leaves UCX no way to another process but the device. It connects RC through UD.
func onlyVerbs() []string {
	return append(ucxSettings(), "UCX_TLS=rc_verbs,ud_verbs,self", "UCX_NET_DEVICES=rxe_user:1")
}

func TestPackagedUCX(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ device, options string }{
		{sharedMemory, "-t am_lat -x rc_verbs -d rxe_user:1"},
		{udp, "-t put_bw -x rc_verbs -d rxe_user:1 -D zcopy -s 65536"},
		{udp, "-t am_lat -x ud_verbs -d rxe_user:1"},
		{sharedMemory, "-t tag_bw -s 1048576"},
		{sharedMemory, "-t tag_lat -I -E sleep"},
		{udp, "-t tag_lat -I -E sleep"},
		{udp, "-t ucp_get -s 65536"},
	} {
		t.Run(c.options+" on "+c.device, func(t *testing.T) {
			t.Parallel()
			ucxPerftest(t, c.device, c.options)
		})
	}
}

func ucxPerftest(t *testing.T, device, options string) {
	t.Helper()
	port := freePort(t)
	p := packaged(device, "ucx_perftest %s -n %d -w 2 -f -p %s", options, exchanges, port)
	p.env = append(p.env, onlyVerbs()...)
	server, client := pair(t, p, listensOnTCP(port), p.to("127.0.0.1"))
	assert.Regexp(t, fmt.Sprintf(`(?m)^(Final:)? +%d +\d`, exchanges), client)
	assert.NotContains(t, server+client, "ERROR")
}

func TestPackagedOpenMPIWithLoss(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]string{"by default": "", "one-sided too": "--mca osc ucx --mca btl self"} {
		t.Run(name, func(t *testing.T) { mpirun(t, options) })
	}
}

func mpirun(t *testing.T, options string) {
	const (
		ranks    = 4
		counters = "/sys/class/infiniband/rxe_user/ports/1/hw_counters/"
	)
	p := packaged("rxe:loss=0.01", "mpirun --oversubscribe -n %d %s %s %[4]srx_bytes %[4]sdrop_injected %[4]sretransmits",
		ranks, options, compileMPI(t, "mpi_checked.c"), counters)
	p.env = append(p.env, ucxSettings()...)
	output := p.run(t)

	counter := func(rank int, name string) int {
		match := regexp.MustCompile(fmt.Sprintf(`rank %d: %s (\d+)\n`, rank, name)).FindStringSubmatch(output)
		require.NotNil(t, match, "rank %d did not print %s", rank, name)
		count, err := strconv.Atoi(match[1])
		require.NoError(t, err)
		return count
	}
	dropped, repeated := 0, 0
	for rank := range ranks {
		assert.Contains(t, output, fmt.Sprintf("rank %d: all data is right\n", rank))
		assert.Greater(t, counter(rank, "rx_bytes"), 2<<20, "the ring's largest messages came through the device")
		dropped += counter(rank, "drop_injected")
		repeated += counter(rank, "retransmits")
	}
	assert.Positive(t, dropped)
	assert.Positive(t, repeated)
}

// compileMPI builds a C file of testdata for the Open MPI that will run it.
func compileMPI(t *testing.T, file string) string {
	t.Helper()
	mpicc := "mpicc"
	if *otherRelease != "" {
		mpicc = filepath.Join(*otherRelease, "bin", mpicc)
	}
	path := filepath.Join(scratchDir(t), "app")
	require.NoError(t, runTool([]string{"OMPI_CC=gcc"}, mpicc, "-O1", "-Wall", "-Werror", "-o", path, filepath.Join("testdata", file)))
	require.NoError(t, os.Chmod(path, 0o755))
	return path
}
