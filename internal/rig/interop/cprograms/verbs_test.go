//go:build ctools && linux

package cprograms

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/rdmacore"
)

// What the packaged programs do not try.
func TestVerbs(t *testing.T) {
	for _, name := range []string{
		"batch-is-all-or-nothing", "batch-outlasts-a-full-queue", "bad-request-is-named", "absent-is-refused",
		"busy-objects", "destroy-waits-for-acks", "events-go-with-their-object", "any-user-pointer", "gid-indexes",
		"uninitialised-pointers", "arming-outlasts-an-earlier-event", "closed-under-waiters", "attached-qp-is-busy",
	} {
		t.Run(name, func(t *testing.T) {
			require.Contains(t, command(compile(t, "verbs.c"), name).run(t), "ok")
		})
	}
}

// A program or a provider that lacks one symbol does not start.
func TestHasEverySymbol(t *testing.T) {
	ours := symbols(t, filepath.Join(libraries(t), "libibverbs.so.1"))
	system, err := exec.Command("gcc", "-print-file-name=libibverbs.so").Output()
	require.NoError(t, err)
	for _, library := range []string{string(system[:len(system)-1]), filepath.Join(rdmacore.Dir(t), "lib/libibverbs.so.1")} {
		theirs := symbols(t, library)
		require.Greater(t, len(theirs), 150, library)
		for _, symbol := range theirs {
			name, version, isDefault := strings.Cut(symbol, "@@")
			if !isDefault && strings.Contains(symbol, "@") {
				continue // it is for programs that were linked to libibverbs 1.0
			}
			// One without a version matches any, and a private one has many.
			found := slices.Contains(ours, symbol) || slices.Contains(ours, name) ||
				strings.HasPrefix(version, "IBVERBS_PRIVATE") && slices.Contains(ours, name+"@"+version)
			require.True(t, found, "%s of %s is missing", symbol, library)
		}
	}
}

// symbols returns what a library defines: NAME, NAME@VERSION, or NAME@@VERSION for a default version.
func symbols(t *testing.T, library string) []string {
	output, err := exec.Command("nm", "--dynamic", "--defined-only", "--with-symbol-versions", "--format=just-symbols", library).Output()
	require.NoError(t, err)
	return strings.Fields(string(output))
}
