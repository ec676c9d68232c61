package doctor

import (
	"net"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/ethtool"
)

// askNetwork fills in what a socket can find out. It sends nothing. A container
// may have no file for net.core.rmem_max.
func (h *Host) askNetwork() {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(socket)
	if unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUF, enoughReceiveLimit) == nil {
		if granted, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUF); err == nil {
			h.ReceiveLimit = granted / 2 // the kernel doubles it
		}
	}
	netdevs, _ := net.Interfaces() // checkGIDs reports a failure
	for _, netdev := range netdevs {
		if netdev.Flags&net.FlagUp != 0 && ethtool.HasFeature(socket, netdev.Name, "tx-udp-segmentation") {
			h.Segmenting = append(h.Segmenting, netdev.Name)
		}
	}
}
