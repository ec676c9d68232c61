package umad

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/mad/driver"
)

func gid(text string) [16]byte { return netip.MustParseAddr(text).As16() }

func TestSourceGID(t *testing.T) {
	table := []sysfs.GID{
		{Index: 0, GID: gid("fe80::1")}, {Index: 1, GID: gid("fe80::1"), RoCEv2: true},
		{Index: 2, GID: gid("192.0.2.1")}, {Index: 3, GID: gid("192.0.2.1"), RoCEv2: true},
		{Index: 7, GID: gid("198.51.100.1"), RoCEv2: true}, {Index: 300, GID: gid("2001:db8::1"), RoCEv2: true},
	}
	for to, want := range map[string]uint8{"fe80::9": 1, "192.0.2.9": 3, "198.51.100.9": 7} {
		index, ok := sourceGID(table, gid(to))
		assert.True(t, ok)
		assert.Equal(t, want, index, to)
	}
	_, ok := sourceGID(table, gid("2001:db8::9"))
	assert.False(t, ok, "the header has eight bits for the index")
}

// No InfiniBand port exists in the lab, so the fields that only it uses are
// checked here, at the offsets of struct ib_user_mad_hdr.
func TestInfiniBandAddress(t *testing.T) {
	var m message
	addr := driver.Address{LID: 0x1234, ServiceLevel: 5, PathBits: 3, PKeyIndex: 0x0101, QPN: 1, QKey: driver.QKey}
	require.NoError(t, new(binding).address(&m.header, addr))
	assert.Equal(t, []byte{0, 0, 0, 1, 0x80, 1, 0, 0, 0x12, 0x34, 5, 3, 0}, m.bytes(0)[20:33])
	assert.Equal(t, []byte{1, 1}, m.bytes(0)[56:58])
	addr.QKey = 0 // the kernel does not tell it
	assert.Equal(t, addr, m.packet(0).Addr)
}

func TestAddressThatTheKernelWouldChange(t *testing.T) {
	require.ErrorIs(t, new(binding).address(new(header), driver.Address{LID: 1, QPN: 9, QKey: 7}), errors.ErrUnsupported)
	for _, index := range []int{-1, 256} {
		addr := driver.Address{GID: gid("fe80::1"), GIDIndex: index, HasGIDIndex: true}
		require.ErrorIs(t, new(binding).address(new(header), addr), driver.ErrInvalid)
	}
}
