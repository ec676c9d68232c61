package udpport_test

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/kernel/udpport"
)

func TestASocketOfThisProcessIsFound(t *testing.T) {
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 3, 2, 1)})
	require.NoError(t, err)
	defer conn.Close()
	addr := conn.LocalAddr().(*net.UDPAddr).AddrPort()
	holder, ok := udpport.Local.Find(addr)
	require.True(t, ok)
	assert.Equal(t, addr, holder.Addr)
	assert.Equal(t, os.Getuid(), holder.UID)
	assert.Contains(t, holder.String(), fmt.Sprintf("(PID %d) of u", os.Getpid()))

	_, ok = udpport.Local.Find(netip.AddrPortFrom(netip.MustParseAddr("127.3.2.2"), addr.Port()))
	assert.False(t, ok, "another address is free")
}

func TestHoldersAreNamed(t *testing.T) {
	const any4, any6, host4 = "00000000", "00000000000000000000000000000000", "010200C0"
	row := func(addr string, uid, inode int) string {
		return fmt.Sprintf(" 7: %s:12B7 00000000:0000 07 00000000:00000000 00:00000000 00000000 %5d 0 %d 2 0000000000000000 0\n", addr, uid, inode)
	}
	for name, c := range map[string]struct {
		udp, udp6 string
		rxeLoaded bool
		want      string
	}{
		"nobody":                   {udp: "  sl  local_address rem_address\n" + row("020200C0", 0, 5)},
		"the kernel":               {udp: row(any4, 0, 5), rxeLoaded: true, want: "the kernel's rdma_rxe"},
		"root, unseen":             {udp: row(any4, 0, 5), want: "a process of user root"},
		"another user":             {udp: row(host4, 54321, 5), rxeLoaded: true, want: "a process of uid 54321"},
		"a name that is hostile":   {udp: row(any4, 0, 9), rxeLoaded: true, want: `process a\x1b[2J (PID 42) of user root`},
		"an IPv6 wildcard":         {udp6: row(any6, 54321, 5), want: "a process of uid 54321"},
		"the very address, before": {udp: row(any4, 0, 5) + row(host4, 54321, 6), want: "a process of uid 54321"},
	} {
		root := t.TempDir()
		files := map[string]string{"proc/thread-self/net/udp": c.udp, "proc/thread-self/net/udp6": c.udp6, "proc/42/comm": "a\x1b[2J\n", "proc/42/fd/0": ""}
		if c.rxeLoaded {
			files["sys/module/rdma_rxe/refcnt"] = "0"
		}
		for path, text := range files {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(root, path), []byte(text), 0o600))
		}
		require.NoError(t, os.Symlink("socket:[9]", filepath.Join(root, "proc/42/fd/3")))
		got := ""
		if holder, ok := (udpport.System{Proc: root + "/proc", Sysfs: root + "/sys"}).Find(netip.MustParseAddrPort("192.0.2.1:4791")); ok {
			got = holder.String()
		}
		assert.Equal(t, c.want, got, name)
	}
}
