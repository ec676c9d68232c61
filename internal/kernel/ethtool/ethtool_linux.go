package ethtool

import (
	"encoding/binary"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"
)

// request is a struct ifreq that holds a pointer.
type request struct {
	name [unix.IFNAMSIZ]byte
	data *byte
	_    [16]byte
}

// call runs a command. The kernel reads and writes data, whose first word call sets.
func call(socket int, netdev string, command uint32, data []byte) error {
	binary.NativeEndian.PutUint32(data, command)
	r := request{data: &data[0]}
	copy(r.name[:unix.IFNAMSIZ-1], netdev)
	// r, and data through it, stay alive and in place for the call.
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&r)))
	if errno != 0 {
		return errno
	}
	return nil
}

// Speed returns an interface's rate in Mbit/s, or 0 if it does not tell.
func Speed(socket int, netdev string) int {
	const size, lowHalf, highHalf = 44, 12, 28 // of struct ethtool_cmd
	settings := make([]byte, size)
	if call(socket, netdev, unix.ETHTOOL_GSET, settings) != nil {
		return 0
	}
	speed := uint32(binary.NativeEndian.Uint16(settings[highHalf:]))<<16 | uint32(binary.NativeEndian.Uint16(settings[lowHalf:]))
	if speed == math.MaxUint16 || speed > math.MaxInt32 { // both mean unknown
		return 0
	}
	return int(speed)
}
