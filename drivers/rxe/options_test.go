package rxe_test

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

func TestWrongOptionsAreNamed(t *testing.T) {
	for options, want := range map[string]string{
		"addr=localhost": "IPv4 or IPv6 address", "addr=0.0.0.0": "address of this host", "addr=224.0.0.1": "address of this host",
		"port=65536": "65535", "port=-1": "65535", "mtu=1500": "1024, 2048 or 4096", "path=tcp": "udp or auto", "pcap=": "pcap",
		"rcvbuf=1": "65536", "loss=5%": "from 0 to 1", "loss=NaN": "from 0 to 1", "seed=x": "whole number", "colour=red": "colour",
		"segment=no": "on, off or auto", "rxe0,mtu=256": "takes no options",
	} {
		_, err := registry.Open(t.Context(), "rxe:"+options)
		require.ErrorIs(t, err, registry.ErrBadName, options)
		assert.ErrorContains(t, err, want, options)
	}
}

func TestOpeningSaysWhatIsInTheWay(t *testing.T) {
	_, err := registry.Open(t.Context(), "rxe:addr=192.0.2.99")
	require.ErrorIs(t, err, registry.ErrNoDevice)
	require.ErrorContains(t, err, "no network interface has the address 192.0.2.99")

	_, err = registry.Open(t.Context(), "rxe:pcap="+filepath.Join(t.TempDir(), "missing", "file"))
	require.ErrorIs(t, err, fs.ErrNotExist)

	taken := must(newHost(t, "port=0", 4096).QueryPort(1)).UDPPort
	_, err = registry.Open(t.Context(), fmt.Sprintf("rxe:port=%d", taken))
	require.ErrorIs(t, err, syscall.EADDRINUSE)
	require.ErrorContains(t, err, "port=0")
}

func TestDefaultDeviceStaysOnLoopback(t *testing.T) {
	a, b := newHost(t, "", 4096).newQP(verbs.QPConfig{}).Endpoint(), newHost(t, "mtu=512", 4096).newQP(verbs.QPConfig{}).Endpoint()
	assert.True(t, a.GID.Addr().IsLoopback())
	assert.Equal(t, [2]int{4096, 512}, [2]int{a.MTU.Bytes(), b.MTU.Bytes()})
	assert.False(t, a.GID == b.GID && a.UDPPort == b.UDPPort, "each opening is a new device")
}
