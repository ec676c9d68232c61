package lab_test

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/lab"
)

func TestCachedFillsOnceAndKeepsNoFailure(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	broken := errors.New("broken")
	_, err := lab.Cached("entry", func(dir string) error {
		return errors.Join(os.WriteFile(filepath.Join(dir, "half"), nil, 0o644), broken)
	})
	require.ErrorIs(t, err, broken)

	var (
		fills   atomic.Int32
		callers sync.WaitGroup
	)
	for range 8 {
		callers.Go(func() {
			dir, err := lab.Cached("entry", func(dir string) error {
				fills.Add(1)
				return os.WriteFile(filepath.Join(dir, "whole"), nil, 0o644)
			})
			assert.NoError(t, err)
			assert.FileExists(t, filepath.Join(dir, "whole"))
			assert.NoFileExists(t, filepath.Join(dir, "half"))
		})
	}
	callers.Wait()
	assert.EqualValues(t, 1, fills.Load())
}
