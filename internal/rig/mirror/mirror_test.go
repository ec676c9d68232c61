package mirror_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/mirror"
)

func TestOnlyTheNamedBytesMove(t *testing.T) {
	path := filepath.Join(t.TempDir(), "space")
	require.NoError(t, os.WriteFile(path, []byte("0123456789"), 0o600))
	source, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer source.Close()

	local := []byte("abcdef")
	region := mirror.New(local, source, 2)
	region.Fetch(local[1:3])
	region.Store(local[4:])
	require.Equal(t, "a34def", string(local))
	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "012345ef89", string(stored))
}
