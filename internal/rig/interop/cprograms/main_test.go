//go:build ctools && linux

package cprograms

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/verbena/verbena"

// root holds what the tests build, where every user can read it. It is laid out as
// the release archive, so the command finds the libraries ready-made.
var root string

func TestMain(m *testing.M) {
	var err error
	root, err = os.MkdirTemp("", "cprograms-")
	if err == nil {
		err = os.Chmod(root, 0o755)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(root) //nolint:errcheck // only temporary files
	m.Run()
}

// verbena returns the path of the command.
func verbena(t testing.TB) string {
	t.Helper()
	require.NoError(t, install())
	return filepath.Join(root, "bin/verbena")
}

// libraries returns the directory of libibverbs.so.1 and libverbena.so.
func libraries(t testing.TB) string {
	t.Helper()
	require.NoError(t, install())
	return filepath.Join(root, "lib/verbena")
}

// install builds the command, and has it build the libraries. Both use the Go
// build cache of whoever runs the tests.
var install = sync.OnceValue(func() error {
	command := filepath.Join(root, "bin/verbena")
	err := runTool([]string{"CGO_ENABLED=0"}, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-w", "-o", command, module+"/cmd/verbena")
	if err != nil {
		return err
	}
	env, err := builderEnv(filepath.Join(root, "cache"))
	if err != nil {
		return err
	}
	return runTool(env, command, "run", "--install", filepath.Join(root, "lib/verbena"))
})

// builderEnv returns settings that move the command's cache, and leave Go's in place.
func builderEnv(cache string) ([]string, error) {
	output, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE").Output()
	if err != nil {
		return nil, err
	}
	dirs := strings.Split(string(output), "\n")
	return []string{"XDG_CACHE_HOME=" + cache, "GOCACHE=" + dirs[0], "GOMODCACHE=" + dirs[1], "VERBENA_DEVICE="}, nil
}

// runTool runs a build tool as the user of the test.
func runTool(env []string, args ...string) error {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%v: %w\n%s", args, err, output)
	}
	return nil
}
