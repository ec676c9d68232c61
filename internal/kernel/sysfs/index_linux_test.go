package sysfs

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzNetlinkAttributes(f *testing.F) {
	f.Add([]byte("\x08\x00\x01\x00\x07\x00\x00\x00\x09\x00\x02\x00rxe0\x00"))
	f.Add([]byte("\x03\x00\x02\x00"))
	f.Fuzz(func(t *testing.T, attrs []byte) {
		name, _ := nameAndIndex(attrs)
		require.Contains(t, string(attrs), name)
	})
}
