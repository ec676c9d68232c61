package main

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startListener starts a server on a free port of loopback, and returns the port.
func startListener(t *testing.T, args ...string) (*background, string) {
	t.Helper()
	server := startVerbena(t, append(args, "--bind", "127.0.0.1", "--port", "0")...)
	announcement := regexp.MustCompile(`listening on 127\.0\.0\.1:(\d+)\n`)
	for {
		if m := announcement.FindStringSubmatch(server.stderr.String()); m != nil {
			return server, m[1]
		}
		select {
		case <-server.done:
			t.Fatalf("the server did not listen: %+v", server.wait())
		case <-time.After(time.Millisecond):
		}
	}
}

func TestPerfWithItsOwnPeer(t *testing.T) {
	for _, device := range []string{"rxe:", "rxe:path=udp"} {
		o := runVerbena(t, "perf", "send-lat", "--duration", "20ms", "--json", "--device", device)
		require.Equal(t, statusOK, o.status, o.stderr)
		r := decodeJSON[map[string]any](t, o)
		for _, key := range []string{"mean_us", "p50_us", "p99_us"} {
			assert.Positive(t, r[key], key)
		}
		assert.GreaterOrEqual(t, r["seconds"], 0.02)

		o = runVerbena(t, "perf", "write-bw", "--sizes", "1,32K..64K", "-n", "40", "--verify", "--device", device)
		require.Equal(t, statusOK, o.status, o.stderr)
		assert.Regexp(t, `^test +bytes +messages +GB/s +Mmsg/s\nwrite-bw +1 +40 .*verified\nwrite-bw +32768 .*\nwrite-bw +65536 .*\n$`, o.stdout)
	}
}

func TestPerfWithAListener(t *testing.T) {
	server, port := startListener(t, "perf", "--listen", "--json")
	o := runVerbena(t, "perf", "read-bw", "127.0.0.1", "-p", port, "--sizes", "100,200", "-n", "30", "--json")
	require.Equal(t, statusOK, o.status, o.stderr)
	rows := decodeJSON[[]map[string]any](t, o)
	require.Len(t, rows, 2)
	assert.Positive(t, rows[1]["gb_per_s"])
	assert.Positive(t, rows[1]["mmsg_per_s"])
	assert.Equal(t, statusOK, server.wait().status)
	assert.JSONEq(t, o.stdout, server.wait().stdout)
}

func TestPerfSaysWhyItsPeerFailed(t *testing.T) {
	o := runVerbena(t, "perf", "send-lat", "--peer-device", "nonesuch0")
	assert.Equal(t, statusFailed, o.status)
	assert.Regexp(t, "the peer process failed: .*nonesuch0", o.stderr)
}

func TestListenerCanBeInterrupted(t *testing.T) {
	server, _ := startListener(t, "perf", "--listen")
	server.interrupt()
	assert.Equal(t, statusFailed, server.wait().status)
	assert.Contains(t, server.wait().stderr, "interrupted")
}

func TestPerfUsage(t *testing.T) {
	for message, args := range map[string][]string{
		"name a test":      {},
		"is none of":       {"send-bandwidth"},
		"size 0":           {"send-bw", "--size", "0"},
		"not a size":       {"send-bw", "--size", "4KB"},
		"--sizes":          {"send-bw", "--sizes", "9..1"},
		"has 8 bytes":      {"atomic-lat", "-s", "16"},
		"must be positive": {"send-lat", "--duration", "0s"},
		"do not apply":     {"send-lat", "--batch", "4"},
		"MTU 1500":         {"send-lat", "-m", "1500"},
		"takes no host":    {"send-lat", "--listen", "127.0.0.1"},
		"no such device":   {"send-lat", "--device", "nonesuch0"},
	} {
		o := runVerbena(t, append([]string{"perf"}, args...)...)
		assert.Equal(t, statusUsage, o.status, args)
		assert.Contains(t, o.stderr, message)
	}
}
