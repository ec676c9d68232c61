package ownfd

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// recorder notes what it is asked to keep, and says that a move adds 100.
type recorder struct {
	kept    []int
	crowded bool
}

func (r *recorder) Keep(fd int, move bool) int {
	r.kept = append(r.kept, fd)
	if move {
		return fd + 100
	}
	return fd
}

func (r *recorder) Crowd(open func()) {
	r.crowded = true
	open()
	r.crowded = false
}

func TestWithoutAGuardADescriptorStays(t *testing.T) {
	fd, err := Keep(7, nil)
	require.NoError(t, err)
	assert.Equal(t, 7, fd)
}

func TestTheGuardGetsAllThatWasOpened(t *testing.T) {
	r := new(recorder)
	SetGuard(r)
	defer SetGuard(nil)

	_, err := Keep(-1, os.ErrNotExist)
	assert.ErrorIs(t, err, os.ErrNotExist)
	_, err = Brief[*os.File](nil, os.ErrNotExist)
	assert.ErrorIs(t, err, os.ErrNotExist)

	fd, err := Keep(7, nil)
	require.NoError(t, err)
	assert.Equal(t, 107, fd)

	file, err := Lasting(func() (*os.File, error) {
		assert.True(t, r.crowded)
		return os.Open(os.DevNull)
	})
	require.NoError(t, err)
	defer file.Close()
	assert.Equal(t, []int{7, int(file.Fd())}, r.kept)
}
