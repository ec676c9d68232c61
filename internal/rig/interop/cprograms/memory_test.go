//go:build ctools && linux

package cprograms

import (
	"slices"
	"testing"

	"github.com/verbena/verbena/internal/rig/rdmacore"
)

func TestRegions(t *testing.T) {
	t.Parallel()
	command(compile(t, "memory_regions.c"), "kinds", "bad", "unusual", "changed").run(t)
}

// The ibv_rc_pingpong of rdma-core 65 takes its memory so.
func TestBuffersOfRecentReleases(t *testing.T) {
	t.Parallel()
	recent := rdmacore.Dir(t)
	command(compile(t, "memory_buffers.c", "-I"+recent+"/include", "-L"+recent+"/lib"), "buffers", "extended").run(t)
}

// withAnyAllocator are the scenarios of memory_lost.c that do not depend on glibc's malloc.
var withAnyAllocator = []string{
	"unmapped", "replaced", "in_part", "behind_window", "call_fails", "remapped", "protected", "advised", "files",
	"detached", "beside_traffic", "released",
}

func TestRegionsKeepTheirPages(t *testing.T) {
	t.Parallel()
	path := compile(t, "memory_lost.c")
	for _, device := range []string{"rxe:", "rxe:path=udp"} {
		args := slices.Concat([]string{path}, withAnyAllocator, []string{"forked", "freed", "reallocated", "trimmed"})
		program{args: args, device: device}.run(t)
	}
}

func TestUCXStillLearnsOfUnmappedRegions(t *testing.T) {
	t.Parallel()
	command(compile(t, "memory_lost.c"), "beside_ucx").run(t)
}

func TestRegionsKeepTheirPagesUnderAddressSanitizer(t *testing.T) {
	t.Parallel()
	args := append([]string{compile(t, "memory_lost.c", "-fsanitize=address")}, withAnyAllocator...)
	// The search for leaks needs ptrace, which a container may forbid.
	program{args: args, env: []string{"ASAN_OPTIONS=detect_leaks=0"}}.run(t)
}
