package sysfs

import (
	"bytes"
	"encoding/binary"
	"syscall"

	"golang.org/x/sys/unix"
)

// From rdma/rdma_netlink.h.
const (
	nldevGet     = 5<<10 | 1 // RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET
	attrDevIndex = 1
	attrDevName  = 2
)

// Index returns the kernel's index of the device, by which rdma_cm names it.
// Only netlink tells it, so there is none where netlink is forbidden or the
// tree is not the kernel's own.
func (d Device) Index() (index uint32, ok bool) {
	if d.root != defaultRoot {
		return 0, false
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_RDMA)
	if err != nil {
		return 0, false
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was stored
	request, _ := binary.Append(nil, binary.NativeEndian, unix.NlMsghdr{Len: unix.NLMSG_HDRLEN, Type: nldevGet, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP})
	if unix.Sendto(fd, request, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}) != nil {
		return 0, false
	}
	buf := make([]byte, 32<<10)
	for {
		// The kernel fills the socket within our own calls, so there is nothing to wait for.
		n, _, err := unix.Recvfrom(fd, buf, unix.MSG_DONTWAIT)
		if err != nil {
			return 0, false
		}
		messages, _ := syscall.ParseNetlinkMessage(buf[:n])
		for _, m := range messages {
			if m.Header.Type != nldevGet {
				return 0, false
			}
			if name, index := nameAndIndex(m.Data); name == d.Name {
				return index, true
			}
		}
	}
}

func nameAndIndex(attrs []byte) (name string, index uint32) {
	if value := attribute(attrs, attrDevIndex); len(value) == 4 {
		index = binary.NativeEndian.Uint32(value)
	}
	return string(bytes.TrimRight(attribute(attrs, attrDevName), "\x00")), index
}

// attribute returns the value of a message's attribute of that kind, or nil.
func attribute(attrs []byte, kind uint16) []byte {
	for len(attrs) >= unix.NLA_HDRLEN {
		size := int(binary.NativeEndian.Uint16(attrs))
		if size < unix.NLA_HDRLEN || size > len(attrs) {
			break
		}
		if binary.NativeEndian.Uint16(attrs[2:]) == kind {
			return attrs[unix.NLA_HDRLEN:size]
		}
		attrs = attrs[min(len(attrs), (size+3)&^3):]
	}
	return nil
}
