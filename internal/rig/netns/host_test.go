//go:build lab && linux

package netns_test

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/netns"
)

var roles = netns.Roles{
	// "accept" prints the address of each client, when it is told to.
	"accept": func(args []string) error {
		ln, err := net.Listen("tcp", args[0])
		if err != nil {
			return err
		}
		fmt.Println("listening")
		for netns.Hear() == "next" {
			conn, err := ln.Accept()
			if err != nil {
				return err
			}
			fmt.Println(conn.RemoteAddr().(*net.TCPAddr).IP)
		}
		return nil
	},
}

func TestHostsReachEachOther(t *testing.T) {
	for _, network := range []string{"pair", "routed"} {
		t.Run(network, func(t *testing.T) {
			a, b := netns.Pair(t, 1500)
			if network == "routed" {
				a, _, b = netns.Routed(t, 9000)
			}
			server := b.Start("accept", ":7000")
			require.Equal(t, "listening", server.Hear())
			for from, to := range map[netip.Addr]netip.Addr{a.IPv4: b.IPv4, a.IPv6: b.IPv6} {
				a.Do(func() {
					conn, err := net.Dial("tcp", netip.AddrPortFrom(to, 7000).String())
					require.NoError(t, err)
					require.NoError(t, conn.Close())
				})
				server.Say("next")
				assert.Equal(t, from.String(), server.Hear())
			}
			server.Say("end")
			require.NoError(t, server.Wait())
			_, err := net.InterfaceByName(netns.Netdev)
			require.Error(t, err, "the test's own namespace is as it was")
		})
	}
}

func TestAProcessStopsContinuesAndDies(t *testing.T) {
	p := netns.NewHost(t).Start("accept", "127.0.0.1:7000")
	p.Hear()
	stopped := func() bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
		require.NoError(t, err)
		return bytes.Contains(status, []byte("(stopped)"))
	}
	p.Stop()
	assert.True(t, stopped())
	p.Continue()
	assert.False(t, stopped())
	p.Kill()
	assert.ErrorContains(t, p.Wait(), "killed")
}
