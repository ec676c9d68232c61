//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"encoding/binary"
	"errors"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
)

// Some providers, such as MANA's, know their devices only by the driver's number,
// which libibverbs learns through netlink. A program that asks for a socket of the
// RDMA family gets one of the family for user programs. The rig takes what is sent
// on it, and answers from a second such socket.

// From rdma/rdma_netlink.h.
const (
	nldevGet        = 5<<10 | 1
	nldevGetChardev = 5<<10 | 15

	attrDevIndex    = 1
	attrDevName     = 2
	attrPortIndex   = 3
	attrNodeGUID    = 6
	attrNodeType    = 14
	attrChardevName = 70
	attrChardevABI  = 71
	attrChardev     = 72
	attrDriverID    = 73
)

func userNetlink() (int, error) {
	return unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_USERSOCK)
}

// netlink serves socket, bind and sendmsg.
func (k *Kernel) netlink(c caller) (int, error) {
	if c.nr == unix.SYS_SOCKET {
		return k.openNetlink(c)
	}
	addr, ours := k.netlinks[c.file(int32(c.args[0]))]
	switch {
	case !ours:
		return 0, errNotOurs
	case c.nr == unix.SYS_BIND:
		return 0, nil // it has an address already, which libnl asks for next
	}
	request, err := c.message(c.args[1])
	if err != nil {
		return 0, err
	}
	messages, err := syscall.ParseNetlinkMessage(request)
	if err != nil || len(messages) != 1 {
		return 0, unix.EINVAL
	}
	fd, err := userNetlink()
	if err != nil {
		return 0, err
	}
	return len(request), errors.Join(unix.Sendto(fd, k.answer(messages[0]), unix.MSG_DONTWAIT, addr), unix.Close(fd))
}

func (k *Kernel) openNetlink(c caller) (int, error) {
	fd, err := userNetlink()
	if err != nil {
		return 0, err
	}
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	addr, err := unix.Getsockname(fd)
	if err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	k.netlinks[identify(fd)] = addr
	return c.give(fd)
}

// message returns the data of the caller's msghdr, which must be in one piece.
func (c caller) message(addr uint64) ([]byte, error) {
	memory, err := openMemory(c.tid)
	if err != nil {
		return nil, err
	}
	defer memory.file.Close() //nolint:errcheck // it was only read
	var header struct{ _, _, iov, iovLen uint64 }
	var piece struct{ base, length uint64 }
	if memory.Read(addr, abi.Bytes(&header)) != nil || memory.Read(header.iov, abi.Bytes(&piece)) != nil {
		return nil, unix.EFAULT
	}
	if header.iovLen != 1 || piece.length > 4096 {
		return nil, unix.EMSGSIZE
	}
	data := make([]byte, piece.length)
	return data, memory.Read(piece.base, data)
}

// answer returns the messages that the kernel would send back.
func (k *Kernel) answer(request syscall.NetlinkMessage) []byte {
	reply := func(kind, flags uint16, body ...[]byte) []byte {
		data := slices.Concat(body...)
		header := unix.NlMsghdr{Len: uint32(unix.NLMSG_HDRLEN + len(data)), Type: kind, Flags: flags, Seq: request.Header.Seq, Pid: request.Header.Pid}
		return slices.Concat(abi.Bytes(&header), data)
	}
	done := reply(unix.NLMSG_DONE, unix.NLM_F_MULTI, make([]byte, 4))
	listing := request.Header.Type == nldevGet && request.Header.Flags&unix.NLM_F_DUMP != 0
	switch {
	case listing && k.removed:
		return done
	case listing:
		const channelAdapter = 1
		return append(reply(nldevGet, unix.NLM_F_MULTI,
			netlinkAttr(attrDevIndex, uint32(0)),
			netlinkAttr(attrDevName, []byte(k.config.Name+"\x00")),
			netlinkAttr(attrPortIndex, uint32(k.attr.Ports)),
			netlinkAttr(attrNodeGUID, uint64(k.attr.NodeGUID)),
			netlinkAttr(attrNodeType, uint8(channelAdapter))), done...)
	case request.Header.Type == nldevGetChardev && !k.removed:
		return reply(nldevGetChardev, 0,
			netlinkAttr(attrChardevName, []byte(nodeName+"\x00")),
			netlinkAttr(attrChardevABI, uint64(k.config.ABIVersion)),
			netlinkAttr(attrChardev, unix.Mkdev(nodeMajor, nodeMinor)),
			netlinkAttr(attrDriverID, k.config.DriverID))
	}
	return reply(unix.NLMSG_ERROR, 0, abi.Bytes(new(-int32(unix.EINVAL))), abi.Bytes(&request.Header))
}

// netlinkAttr encodes an attribute whose value is a number or bytes.
func netlinkAttr(kind uint16, value any) []byte {
	attr := abi.Bytes(&unix.NlAttr{Len: uint16(unix.NLA_HDRLEN + binary.Size(value)), Type: kind})
	attr, _ = binary.Append(attr, binary.NativeEndian, value) // it fails only for other types
	return append(attr, make([]byte, -len(attr)&3)...)
}
