package main

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena/verbena/internal/tool/rendezvous"
)

// meeting holds the flags that say how two ends of a test find each other.
type meeting struct {
	port     uint16
	bind     string
	ibPort   uint8
	gidIndex int
}

func (m *meeting) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.Uint16VarP(&m.port, "port", "p", 18515, "the TCP `PORT` on which the two ends meet; a server given 0 picks one")
	f.StringVar(&m.bind, "bind", "", "the `ADDRESS` on which a server listens (default all)")
	f.Uint8VarP(&m.ibPort, "ib-port", "i", 0, "the device's `PORT` (default the first active one)")
	f.IntVarP(&m.gidIndex, "gid-index", "g", -1, "the `INDEX` of the local GID; -1 chooses one")
}

func (m *meeting) source() rendezvous.Source {
	if m.gidIndex < 0 {
		return rendezvous.Source{Port: m.ibPort}
	}
	return rendezvous.Source{Port: m.ibPort, GIDIndex: &m.gidIndex}
}

// address adds --port to a host, unless that has its own.
func (m *meeting) address(host string) string {
	if _, _, err := net.SplitHostPort(host); err == nil {
		return host
	}
	return hostPort(host, m.port)
}

func (m *meeting) accept(cmd *cobra.Command) (net.Conn, error) {
	return rendezvous.Accept(cmd.Context(), m.address(m.bind), func(a net.Addr) {
		fmt.Fprintln(cmd.ErrOrStderr(), "listening on", a)
	})
}

func (m *meeting) dial(cmd *cobra.Command, host string) (net.Conn, error) {
	return rendezvous.Dial(cmd.Context(), m.address(host))
}

// hostPort also takes an IPv6 address that has its brackets already.
func hostPort(host string, port uint16) string {
	return net.JoinHostPort(strings.Trim(host, "[] "), strconv.Itoa(int(port)))
}
