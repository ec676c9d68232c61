//go:build ctools && linux

package cprograms

import (
	"os/exec"
	"path/filepath"
	"regexp"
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
		for name, version := range theirs {
			require.Contains(t, ours, name, library)
			if ours[name] != "" {
				require.Equal(t, version, ours[name], name)
			}
		}
	}
}

// symbols returns the default version of each symbol that a library defines.
func symbols(t *testing.T, library string) map[string]string {
	output, err := exec.Command("nm", "--dynamic", "--defined-only", "--with-symbol-versions", library).Output()
	require.NoError(t, err)
	found := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m) ([\w.]+)(?:@@(\S+))?$`).FindAllStringSubmatch(string(output), -1) {
		found[match[1]] = match[2]
	}
	return found
}
