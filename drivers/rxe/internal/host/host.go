// Package host asks the operating system what the device cannot see from its
// own sockets: how wide the path to a peer is, and who has a port.
package host

import (
	"net/netip"

	"github.com/verbena/verbena/internal/kernel/udpport"
)

// PortHolder says who has a UDP port, as the subject of a sentence: "the kernel's
// rdma_rxe", "process NAME (PID N) of user NAME" or "a process of user NAME". It
// returns "" if that is not known. It reads all of /proc, so it is for errors.
func PortHolder(addr netip.AddrPort) string {
	if holder, ok := udpport.Local.Find(addr); ok {
		return holder.String()
	}
	return ""
}
