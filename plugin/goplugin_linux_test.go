package plugin_test

// These tests are about what go-plugin and gRPC do when left to themselves.

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin"
	"github.com/verbena/verbena/registry"
)

// A driver of Nomad or a provider of Terraform has such an environment.
func TestAHostThatIsAPluginItself(t *testing.T) {
	for name, value := range map[string]string{
		"PLUGIN_CLIENT_CERT": "the parent's", "PLUGIN_MULTIPLEX_GRPC": "true",
		"PLUGIN_UNIX_SOCKET_GROUP": "the parent's", "PLUGIN_UNIX_SOCKET_DIR": t.TempDir(),
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			loadRXE(t).open(t, "plugin:")
		})
	}
}

func TestOddTemporaryDirectories(t *testing.T) {
	path := binary(t, "rxe")
	base := must(os.MkdirTemp("", "odd"))(t) // short, since a socket's path is
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(base)) })
	t.Chdir(base)
	for _, dir := range []string{strings.Repeat("long", 25), "a|b", "a\nb", "@relative"} {
		require.NoError(t, os.Mkdir(dir, 0o700))
		t.Setenv("TMPDIR", dir)
		socket := probe(t, load(t, plugin.Options{}, path).open(t, "plugin:")).Do("tell the socket").Error()
		assert.True(t, filepath.IsAbs(socket), socket)
		assert.NoDirExists(t, socket)
	}
}

func TestADriversChildIsNoPlugin(t *testing.T) {
	t.Setenv("ACME_SETTING", "kept")
	var names []string
	for variable := range strings.Lines(probe(t, loadRXE(t).open(t, "plugin:")).Do("tell the environment").Error()) {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	assert.Contains(t, names, "ACME_SETTING")
	assert.NotContains(t, names, "VERBENA_PLUGIN")
	assert.NotContains(t, names, "PLUGIN_UNIX_SOCKET_DIR")
}

func TestWhatIsPrintedBeforeAnExitIsKept(t *testing.T) {
	host := loadRXE(t)
	require.ErrorIs(t, probe(t, host.open(t, "plugin:")).Do("give up"), iface.ErrRemoved)
	require.NoError(t, host.Close())
	assert.Contains(t, host.log.String(), "the firmware is too old")
}

func TestAnExitAfterTheHandshakeLeavesNothing(t *testing.T) {
	goroutines := goleak.IgnoreCurrent()
	// Without its newline, the handshake is read only once the process has ended.
	path := script(t, `printf "1|1|unix|$PLUGIN_UNIX_SOCKET_DIR/socket|grpc|"`)
	for range 10 { // the exit races with the host's first calls
		assert.ErrorIs(t, loadError(t, plugin.Options{Timeout: patience}, path), plugin.ErrNotPlugin)
	}
	assert.NoError(t, goleak.Find(goroutines))
}

func TestLongTextDoesNotCostThePlugin(t *testing.T) {
	host := loadRXE(t)
	pid := host.pid()
	err := probe(t, host.open(t, "plugin:")).Do("fail at length")
	assert.ErrorIs(t, err, errProbe)
	assert.ErrorContains(t, err, "bytes more, which do not fit")
	assert.ErrorIs(t, errorOf(host.registry.Open(deadline(t), "plugin:rxe:"+strings.Repeat("x", 5<<20))), registry.ErrBadName)
	assert.Equal(t, pid, host.pid())
}
