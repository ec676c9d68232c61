package ethtool_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/ethtool"
)

// The kernel fixes these for loopback.
func TestLoopback(t *testing.T) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	defer unix.Close(socket)
	assert.True(t, ethtool.HasFeature(socket, "lo", "highdma"))
	assert.True(t, ethtool.HasFeature(socket, "lo", "loopback"), "a bit of the second word")
	assert.False(t, ethtool.HasFeature(socket, "lo", "rx-lro"))
	assert.False(t, ethtool.HasFeature(socket, "lo", "no-such-feature"))
	assert.False(t, ethtool.HasFeature(socket, "no-such-link", "highdma"))
	assert.Zero(t, ethtool.Speed(socket, "lo"))
}
