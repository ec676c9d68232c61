package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHello(t *testing.T) {
	t.Setenv("VERBENA_DEVICE", "rxe:")
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	require.Equal(t, "the server was sent the address of 4096 bytes\nthe client's buffer now holds \"hello, RDMA\"\n", out.String())
}
