package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseSizes(t *testing.T) {
	for text, want := range map[string][]int{
		"8":                {8},
		" 64k, 1 MiB,0x10": {64 << 10, 1 << 20, 16},
		"010B,1Gi":         {10, 1 << 30},
		"1K..5000":         {1024, 2048, 4096, 5000},
		"8..8":             {8},
	} {
		got, err := parseSizes(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "0", "-1", "1.5M", "4KB", "2G", "16..8", "8,", "1,024,", "99999999999999999999"} {
		_, err := parseSizes(text)
		require.Error(t, err, text)
	}
}
