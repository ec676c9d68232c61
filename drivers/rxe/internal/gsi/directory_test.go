package gsi

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm/driver"
)

var testDirectory = directory{protocol: driver.ProtocolIBAL}

func finds(t *testing.T, remote netip.AddrPort) bool {
	s := startSearch(testDirectory, remote)
	if s == nil {
		return false
	}
	device, err := s.finish(t.Context())
	require.NoError(t, err)
	return device.IsValid()
}

// postAnywhere posts a notice on a port that no other test process has.
func postAnywhere(t *testing.T, addr, device string) uint16 {
	for {
		port := uint16(1024 + random()%8000)
		n, err := postNotice(testDirectory, netip.AddrPortFrom(netip.MustParseAddr(addr), port), netip.MustParseAddrPort(device))
		if err == nil {
			t.Cleanup(n.remove)
			return port
		}
		require.ErrorIs(t, err, driver.ErrAddrInUse)
	}
}

func TestWhatANoticeCovers(t *testing.T) {
	const device = "127.9.9.9:4791"
	for _, c := range []struct {
		notice, other  string
		found, clashes bool
	}{
		{"127.0.0.1", "127.0.0.1", true, true},
		{"127.0.0.1", "127.0.0.2", false, false},
		{"127.0.0.1", "::", false, true},
		{"0.0.0.0", "127.0.0.2", true, true},
		{"0.0.0.0", "::1", false, false},
		{"0.0.0.0", "::", false, true},
		{"::", "127.0.0.1", true, true},
		{"::", "::1", true, true},
		{"::", "192.0.2.1", false, false},
	} {
		other := netip.AddrPortFrom(netip.MustParseAddr(c.other), postAnywhere(t, c.notice, device))
		assert.Equal(t, c.found, finds(t, other), c)
		n, err := postNotice(testDirectory, other, netip.MustParseAddrPort(device))
		if assert.Equal(t, c.clashes, err != nil, c); err == nil {
			n.remove()
		}
	}
}

func TestANoticeCannotLeadOffTheHost(t *testing.T) {
	port := postAnywhere(t, "127.0.0.1", "192.0.2.9:4791")
	assert.False(t, finds(t, netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port)))
}

func FuzzNotice(f *testing.F) {
	for _, seed := range []string{"1 127.0.0.9:4791\n", "1 [fe80::1%eth0]:1\r\n", "2 127.0.0.9:4791", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if device, ok := parseNotice(line); ok {
			again, ok := parseNotice(noticeVersion + " " + device.String())
			require.True(t, ok)
			require.Equal(t, device, again)
		}
	})
}
