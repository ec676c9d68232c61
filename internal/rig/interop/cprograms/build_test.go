//go:build ctools && linux

package cprograms

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// firstUse returns an empty cache, and a maker of commands that build into it. They
// run as the user of the test, whose Go caches make a build take seconds.
func firstUse(t *testing.T, args ...string) (cache string, newCommand func(env ...string) *exec.Cmd) {
	home, err := os.MkdirTemp(root, "")
	require.NoError(t, err)
	base, err := builderEnv(home)
	require.NoError(t, err)
	path := commandAlone(t)
	return filepath.Join(home, "verbena"), func(env ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), path, append([]string{"run"}, args...)...)
		cmd.Env = append(append(os.Environ(), base...), env...)
		return cmd
	}
}

func TestRunBuildsAfterAKilledBuildWhateverGoIsSetTo(t *testing.T) {
	cache, newCommand := firstUse(t, compile(t, "launch_devices.c"))
	dir := t.TempDir()

	// This go command kills the one that started it.
	require.NoError(t, os.WriteFile(dir+"/go", []byte("#!/bin/sh\nkill -KILL $PPID\n"), 0o700))
	killed := newCommand("PATH=" + dir + ":" + os.Getenv("PATH"))
	require.Error(t, killed.Run())
	require.Equal(t, syscall.SIGKILL, killed.ProcessState.Sys().(syscall.WaitStatus).Signal())
	left, _ := filepath.Glob(cache + "/work-*")
	require.Len(t, left, 1)

	require.NoError(t, os.WriteFile(dir+"/env", []byte("GOFLAGS=-mod=vendor\nGOARCH=386\n"), 0o600))
	settings := []string{"GOENV=" + dir + "/env", "GOFLAGS=-modfile=absent.mod", "GOWORK=/absent/go.work", "GO111MODULE=off", "GOOS=windows", "CGO_ENABLED=0"}
	var outputs [3]string
	var started sync.WaitGroup
	for i := range outputs {
		started.Go(func() {
			var stderr strings.Builder
			cmd := newCommand(settings...)
			cmd.Stderr = &stderr
			output, err := cmd.Output()
			assert.NoError(t, err, stderr.String())
			assert.LessOrEqual(t, strings.Count(stderr.String(), "\n"), 1, stderr.String())
			outputs[i] = string(output)
		})
	}
	started.Wait()
	built, _ := filepath.Glob(cache + "/*-*")
	require.Len(t, built, 1)
	for _, output := range outputs {
		assert.Equal(t, servedFrom(built[0]), output)
	}

	for _, library := range []string{"/libibverbs.so.1", "/libverbena.so"} {
		assert.NoError(t, runTool(nil, "cmp", libraries(t)+library, built[0]+library), "a build must be reproducible")
	}

	output, err := newCommand("PATH=/absent").CombinedOutput()
	assert.NoError(t, err)
	assert.Equal(t, servedFrom(built[0]), string(output), "a later use needs no tools, and prints nothing")
}

func TestRunSaysWhatABuildLacks(t *testing.T) {
	_, newCommand := firstUse(t, "--env")
	for setting, message := range map[string]string{
		"PATH=/absent":             "(?s)Go is not in .*no C compiler",
		"CGO_CFLAGS=-nostdinc -I.": `the header \S+ is missing: apt install`,
		"CC=false":                 "false: exit status 1",
	} {
		output, err := newCommand("CC=", setting).CombinedOutput()
		assert.Error(t, err)
		assert.Regexp(t, message, string(output))
	}
}
