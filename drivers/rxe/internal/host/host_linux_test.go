package host

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var addr = netip.MustParseAddr

func TestPathMTUOfLoopbackAndOfNoPath(t *testing.T) {
	loopback, err := net.InterfaceByName("lo")
	require.NoError(t, err)
	assert.Equal(t, min(loopback.MTU, 65535), PathMTU(t.Context(), addr("127.0.0.1"), addr("::ffff:127.0.0.2"), true))
	assert.Zero(t, PathMTU(t.Context(), addr("127.0.0.1"), addr("::1"), true))
	assert.Zero(t, PathMTU(t.Context(), addr("127.0.0.1"), netip.Addr{}, true))
	assert.Zero(t, PathMTU(t.Context(), netip.Addr{}, addr("fe80::1%no-such-link"), false))
}

func TestPortHolderNamesTheProcess(t *testing.T) {
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 3, 2, 1)})
	require.NoError(t, err)
	taken := conn.LocalAddr().(*net.UDPAddr).AddrPort()
	assert.Contains(t, PortHolder(taken), fmt.Sprint("PID ", os.Getpid()))
	require.NoError(t, conn.Close())
	assert.Empty(t, PortHolder(taken))
}

func TestProbesAreLimitedInRateAndNumber(t *testing.T) {
	log := probeLog{recent: map[probeKey]probeRecord{}}
	start := time.Now()
	claim := func(peer int, after time.Duration) bool {
		_, mine := log.claim(path{netdev: uint32(peer)}, start.Add(after))
		return mine
	}
	assert.True(t, claim(0, 0))
	assert.False(t, claim(0, probeInterval-1))
	for peer := 1; peer < maxProbedPeers; peer++ {
		log.recent[probeKey{path: path{netdev: uint32(peer)}}] = probeRecord{at: start}
	}
	assert.False(t, claim(maxProbedPeers, 0))
	assert.True(t, claim(0, probeInterval))
	assert.Len(t, log.recent, 1)
}
