//go:build ctools && linux

package cprograms

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRequestsEndAsOnAnAdapter(t *testing.T) {
	for _, name := range []string{
		"window-shows-its-key", "bind-beyond-the-region", "short-atomic", "read-on-ud", "wrong-context-or-handle", "time-stamps",
	} {
		t.Run(name, func(t *testing.T) {
			require.Contains(t, command(compile(t, "mistakes.c"), name).run(t), "ok")
		})
	}
}
