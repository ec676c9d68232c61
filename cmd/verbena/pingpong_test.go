package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPingpong(t *testing.T) {
	for kind, size := range map[string]int{"rc": 4096, "uc": 4096, "ud": 1024, "srq": 4096} {
		server, port := startListener(t, "pingpong", "--type", kind, "-n", "20", "-c")
		o := runVerbena(t, "pingpong", "--type", kind, "-n", "20", "-c", "--json", "127.0.0.1:"+port)
		require.Equal(t, statusOK, o.status, o.stderr)
		assert.EqualValues(t, 2*20*size, decodeJSON[pingpongReport](t, o).Bytes)
		o = server.wait()
		require.Equal(t, statusOK, o.status, o.stderr)
		assert.Regexp(t, `(?s)local address: .*remote address: .*\n20 iters in `, o.stdout)
	}
}

func TestPingpongUsage(t *testing.T) {
	for message, args := range map[string][]string{
		"none of rc":    {"--type", "xrc"},
		"MTU 1000":      {"-m", "1000"},
		"too few":       {"-n", "0"},
		"only type srq": {"-q", "2"},
		"type srq":      {"--num-qp", "2", "--chk", "--gid-idx", "0"},
		"--port":        {"-p", "70000"},
	} {
		o := runVerbena(t, append([]string{"pingpong"}, args...)...)
		assert.Equal(t, statusUsage, o.status, args)
		assert.Contains(t, o.stderr, message)
	}
}
