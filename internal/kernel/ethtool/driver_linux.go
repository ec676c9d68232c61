package ethtool

import "golang.org/x/sys/unix"

// IsHardware reports whether an interface is a device on a bus, or a hypervisor's.
func IsHardware(socket int, netdev string) bool {
	info, err := unix.IoctlGetEthtoolDrvinfo(socket, netdev)
	if err != nil {
		return false
	}
	switch unix.ByteSliceToString(info.Bus_info[:]) {
	case "", "N/A", "tun", "tap": // what the kernel's own kinds of interface say
		return false
	}
	return true
}
