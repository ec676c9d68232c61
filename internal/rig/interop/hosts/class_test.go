//go:build lab && linux

package hosts

import (
	"encoding/binary"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/rig/netns"
)

// tap returns a socket that reads the IP packets of the host's interface, in both directions.
func tap(t *testing.T, h *netns.Host) (socket *os.File) {
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	h.Do(func() {
		link, err := net.InterfaceByName(netns.Netdev)
		require.NoError(t, err)
		fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		require.NoError(t, err)
		socket = os.NewFile(uintptr(fd), "tap")
		t.Cleanup(func() { assert.NoError(t, socket.Close()) })
		require.NoError(t, unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: link.Index}))
	})
	require.NoError(t, socket.SetReadDeadline(time.Now().Add(time.Minute)))
	return socket
}

// nextRoCE returns the traffic class of the next RoCE packet, and which CM message it
// is, or "RC".
func nextRoCE(t *testing.T, socket *os.File) (class byte, kind string) {
	const attributeAt = 8 + 12 + 8 + 16 // after UDP, BTH, DETH and a part of the MAD's header
	messages := map[uint16]string{0x10: "REQ", 0x12: "REJ", 0x13: "REP", 0x14: "RTU", 0x15: "DREQ", 0x16: "DREP"}
	packet := make([]byte, 1<<16)
	for {
		_, err := socket.Read(packet)
		require.NoError(t, err)
		var udp []byte
		switch version := packet[0] >> 4; {
		case version == 4 && packet[9] == unix.IPPROTO_UDP:
			class, udp = packet[1], packet[20:]
		case version == 6 && packet[6] == unix.IPPROTO_UDP:
			class, udp = packet[0]<<4|packet[1]>>4, packet[40:]
		default:
			continue
		}
		if qp := binary.BigEndian.Uint32(udp[8+4:]) & 0xffffff; qp != 1 {
			return class, "RC"
		}
		return class, messages[binary.BigEndian.Uint16(udp[attributeAt:])]
	}
}

// A switch that sorts by class would otherwise hold back or drop a connection's last message.
func TestTheTrafficClassIsOnEveryPacket(t *testing.T) {
	const class, ecnBits = 26 << 2, 3
	for _, host := range []string{"192.0.2.1", "[2001:db8::1]"} {
		t.Run(host, func(t *testing.T) {
			a, b := netns.Pair(t, 1500)
			server, client, socket := start(t, a), start(t, b), tap(t, a)
			server.do("listen", host+":7000")
			client.do("class", class)
			require.Regexp(t, "^ECONNREFUSED", client.ask("dial", host+":7001"))
			require.Contains(t, client.ask("dial", host+":7000"), " to ")
			client.do("echo", 5000)
			client.do("close")

			seen := map[string]bool{}
			for !seen["DREP"] {
				got, kind := nextRoCE(t, socket)
				seen[kind] = true
				assert.EqualValues(t, class, got&^ecnBits, kind)
			}
			for _, kind := range []string{"REQ", "REJ", "REP", "RTU", "RC", "DREQ"} {
				assert.True(t, seen[kind], "no %s", kind)
			}
		})
	}
}
