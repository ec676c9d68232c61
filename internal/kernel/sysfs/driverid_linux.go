package sysfs

import (
	"encoding/binary"
	"syscall"

	"golang.org/x/sys/unix"
)

// From rdma/rdma_netlink.h.
const (
	nldevGetChardev    = 5<<10 | 15 // RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET_CHARDEV
	attrChardevType    = 69
	attrUverbsDriverID = 73
)

// chardevRequest asks about a device's uverbs node.
type chardevRequest struct {
	Header    unix.NlMsghdr
	IndexAttr unix.NlAttr
	Index     uint32
	TypeAttr  unix.NlAttr
	Type      [8]byte
}

func (d Device) askDriverID() (id uint32, ok bool) {
	index, ok := d.Index()
	if !ok {
		return 0, false
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_RDMA)
	if err != nil {
		return 0, false
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was stored
	request, _ := binary.Append(nil, binary.NativeEndian, chardevRequest{
		Header:    unix.NlMsghdr{Len: uint32(binary.Size(chardevRequest{})), Type: nldevGetChardev, Flags: unix.NLM_F_REQUEST},
		IndexAttr: unix.NlAttr{Len: unix.NLA_HDRLEN + 4, Type: attrDevIndex}, Index: index,
		TypeAttr: unix.NlAttr{Len: unix.NLA_HDRLEN + 8, Type: attrChardevType}, Type: [8]byte([]byte("uverbs\x00\x00")),
	})
	if unix.Sendto(fd, request, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}) != nil {
		return 0, false
	}
	// The kernel has answered within that call.
	buf := make([]byte, 4096)
	n, _, err := unix.Recvfrom(fd, buf, unix.MSG_DONTWAIT)
	if err != nil {
		return 0, false
	}
	messages, _ := syscall.ParseNetlinkMessage(buf[:n])
	if len(messages) == 0 || messages[0].Header.Type != nldevGetChardev {
		return 0, false
	}
	value := attribute(messages[0].Data, attrUverbsDriverID)
	if len(value) != 4 {
		return 0, false
	}
	return binary.NativeEndian.Uint32(value), true
}
