package host

import (
	"bytes"
	"log/slog"
	"net"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePluginsSocketIsDialledOnce(t *testing.T) {
	t.Chdir(t.TempDir()) // for a short address
	l := &link{runner: &runner{address: filepath.Join(".", "socket")}}
	listener, err := net.Listen("unix", l.runner.address)
	require.NoError(t, err)
	defer listener.Close()

	conn, err := l.dial(t.Context(), "")
	require.NoError(t, err)
	require.NoError(t, conn.Close())
	_, err = l.dial(t.Context(), "")
	assert.Error(t, err, "whoever listens there now is not the plugin")
}

func TestRelayedOutputStaysOutOfRecords(t *testing.T) {
	var logged bytes.Buffer
	r := newRunner(Config{Logger: slog.New(slog.NewTextHandler(&logged, nil))}, nil)
	_, err := r.relayedStderr.Write([]byte("half a line"))
	require.NoError(t, err)
	_, err = r.stderr.Write([]byte(`{"level":"ERROR","msg":"hot"}` + "\n"))
	require.NoError(t, err)
	assert.Contains(t, logged.String(), "level=ERROR msg=hot")
}
