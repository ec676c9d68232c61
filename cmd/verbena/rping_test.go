package main

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/tool/rping"
	"github.com/verbena/verbena/registry"
)

// startRpingServer returns a server on loopback, and its port.
func startRpingServer(t *testing.T, args ...string) (server *background, port string) {
	server = startVerbena(t, append([]string{"rping", "-s", "-a", "127.0.0.1", "-p", "0"}, args...)...)
	listening := regexp.MustCompile(`listening on 127\.0\.0\.1:(\d+)\n`)
	require.Eventually(t, func() bool { return listening.MatchString(server.stderr.String()) }, time.Minute, time.Millisecond)
	return server, listening.FindStringSubmatch(server.stderr.String())[1]
}

func TestRping(t *testing.T) {
	server, port := startRpingServer(t, "-v")
	client := runVerbena(t, "rping", "-c", "-a", "localhost", "-p", port, "-C", "2", "-S", "30", "-vV")
	require.Equal(t, statusOK, client.status, "%+v", client)
	assert.Equal(t, "ping data: rdma-ping-0: ABCDEFGHIJKLMNOP\nping data: rdma-ping-1: BCDEFGHIJKLMNOPQ\n"+
		"2 pings with 127.0.0.1:"+port+", 60 bytes each way\n", client.stdout)
	served := server.wait()
	assert.Equal(t, statusOK, served.status, "%+v", served)
	assert.Contains(t, served.stdout, "server ping data: rdma-ping-1: BCDEFGHIJKLMNOPQ\n2 pings with ")

	refused := runVerbena(t, "rping", "-c", "-a", "127.0.0.1", "-p", port)
	assert.Equal(t, statusFailed, refused.status)
	assert.Contains(t, refused.stderr, "connection refused: nothing listens on that port")
}

func TestRpingPersistentServer(t *testing.T) {
	server, port := startRpingServer(t, "-P", "--device", "rxe:path=udp")
	for range 2 {
		client := runVerbena(t, "rping", "-c", "-a", "127.0.0.1", "-p", port, "-C", "3", "-S", "65535", "-vV", "--json")
		assert.Equal(t, rping.Result{Peer: "127.0.0.1:" + port, Pings: 3, Bytes: 3 * 65535}, decodeJSON[rping.Result](t, client))
	}
	server.interrupt()
	assert.Equal(t, statusOK, server.wait().status)
}

func TestAnRpingServerWithoutAnAddressGetsNoDeviceOnTheNetwork(t *testing.T) {
	t.Setenv("VERBENA_DEVICE", "")
	r, err := withoutNetworkDevices(registry.Default)
	require.NoError(t, err)
	for addr, want := range map[string]bool{"::": true, "127.0.0.1": true, "192.0.2.1": false} {
		infos, err := r.Candidates(t.Context(), netip.MustParseAddr(addr), netip.Addr{})
		require.NoError(t, err)
		assert.Equal(t, want, slices.ContainsFunc(infos, func(info registry.Info) bool { return !info.Hardware }), addr)
	}
}

func TestRpingUsage(t *testing.T) {
	for args, want := range map[string]string{
		"-v":                    "one of -s and -c",
		"-c":                    "-a ADDRESS",
		"-s -S 25":              "from 26 to 65535",
		"-c -a 127.0.0.1 -C -1": "negative",
		"-c -a 127.0.0.1 -p 0":  "port 0",
	} {
		got := runVerbena(t, append([]string{"rping"}, strings.Fields(args)...)...)
		assert.Equal(t, statusUsage, got.status, args)
		assert.Contains(t, got.stderr, want)
	}
}
