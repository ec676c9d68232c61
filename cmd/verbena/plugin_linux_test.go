package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/conformance"
	"github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/plugin"
)

const pluginName = "verbena-driver-test"

// Under that name the test binary is a plugin.
func init() {
	if filepath.Base(os.Args[0]) == pluginName {
		plugin.Serve(rxe.Driver())
	}
}

func pluginFlags(t *testing.T, args ...string) []string {
	self, err := os.Executable()
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.Symlink(self, filepath.Join(dir, pluginName)))
	t.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0")
	return append(args, "--plugin", dir, "--plugin-timeout=1m", "--device=plugin:rxe_user", "--json")
}

func TestPluginDevicesAreListed(t *testing.T) {
	o := runVerbena(t, pluginFlags(t, "devices")...)
	require.Equal(t, statusOK, o.status, o.stderr)
	assert.Contains(t, decodeJSON[[]struct{ Name, Driver string }](t, o), struct{ Name, Driver string }{"rxe_user", "plugin"})
}

func TestPluginReachesChildProcesses(t *testing.T) {
	o := runVerbena(t, pluginFlags(t, "conform", "--run=^iface/")...)
	require.Equal(t, statusOK, o.status, o.stderr)
	assert.Positive(t, decodeJSON[conformance.Report](t, o).Passed)

	o = runVerbena(t, pluginFlags(t, "perf", "send-lat", "--duration=20ms")...)
	require.Equal(t, statusOK, o.status, o.stderr)
	assert.Positive(t, decodeJSON[map[string]any](t, o)["mean_us"])
}

func TestPluginMistakes(t *testing.T) {
	for want, args := range map[string][]string{
		"not a Verbena driver plugin": {"devices", "--plugin", "plugin.go"},
		"no such file":                {"devices", "--plugin", "missing"},
		"wrong SHA-256 checksum":      pluginFlags(t, "devices", "--plugin-sha256", strings.Repeat("0", 64)),
		"need --plugin":               {"devices", "--plugin-sha256", strings.Repeat("0", 64)},
	} {
		o := runVerbena(t, args...)
		assert.Equal(t, statusUsage, o.status)
		assert.Contains(t, o.stderr, want)
	}
}
