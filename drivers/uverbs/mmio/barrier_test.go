//go:build amd64 || arm64

package mmio_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/uverbs/mmio"
)

func TestWordAccessesTouchOneWord(t *testing.T) {
	words := [5]uint32{1, 2, 3, 4, 5}
	mmio.Publish32(&words[1], 0xfeedc0de)
	mmio.ToDevice()
	mmio.Store32(&words[3], 0x80000001)
	mmio.FromDevice()
	require.Equal(t, [5]uint32{1, 0xfeedc0de, 3, 0x80000001, 5}, words)
	require.Equal(t, uint32(0xfeedc0de), mmio.Observe32(&words[1]))
}
