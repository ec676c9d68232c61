package ethtool

import (
	"encoding/binary"
	"math"
	"slices"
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

// HasFeature reports whether a feature is on. Its name is the one that `ethtool
// -k` prints, such as "tx-udp-segmentation".
func HasFeature(socket int, netdev, name string) bool {
	names := featureNames(socket, netdev)
	bit := slices.Index(names, name)
	if bit < 0 {
		return false
	}
	const header, blockLen, activeWord = 8, 16, 8 // of struct ethtool_gfeatures
	blocks := (len(names) + 31) / 32
	features := make([]byte, header+blocks*blockLen)
	binary.NativeEndian.PutUint32(features[4:], uint32(blocks))
	if call(socket, netdev, unix.ETHTOOL_GFEATURES, features) != nil {
		return false
	}
	return binary.NativeEndian.Uint32(features[header+bit/32*blockLen+activeWord:])>>(bit%32)&1 != 0
}

// featureNames returns the name of each bit, which differs between kernels.
func featureNames(socket int, netdev string) (names []string) {
	const featureSet = 4     // ETH_SS_FEATURES
	info := make([]byte, 20) // struct ethtool_sset_info, with one count
	binary.NativeEndian.PutUint64(info[8:], 1<<featureSet)
	if call(socket, netdev, unix.ETHTOOL_GSSET_INFO, info) != nil {
		return nil
	}
	const header, nameLen = 12, 32 // of struct ethtool_gstrings
	count := binary.NativeEndian.Uint32(info[16:])
	table := make([]byte, header+count*nameLen)
	binary.NativeEndian.PutUint32(table[4:], featureSet)
	binary.NativeEndian.PutUint32(table[8:], count)
	if call(socket, netdev, unix.ETHTOOL_GSTRINGS, table) != nil {
		return nil
	}
	for name := range slices.Chunk(table[header:], nameLen) {
		names = append(names, unix.ByteSliceToString(name))
	}
	return names
}
