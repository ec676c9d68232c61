package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/lab/agent"
)

// The network is set up over netlink because, under emulation, starting ip(8)
// and rdma(8) would take longer than all the rest of a restored guest's boot.

const (
	nic      = "eth0"
	loopback = 1 // its interface index

	// From rdma/rdma_netlink.h.
	rdmaNewLink      = 5<<10 | 3 // RDMA_NL_NLDEV, RDMA_NLDEV_CMD_NEWLINK
	rdmaAttrDevName  = 2
	rdmaAttrNdevName = 51
	rdmaAttrLinkType = 65
)

var native = binary.NativeEndian

func configureNetwork(s *agent.Setup) error {
	if err := linkUp(loopback); err != nil || s.MAC == nil {
		return err
	}
	text, err := os.ReadFile("/sys/class/net/" + nic + "/ifindex")
	if err != nil {
		return err
	}
	var index uint32
	if _, err := fmt.Sscan(string(text), &index); err != nil {
		return err
	}
	err = errors.Join(
		os.WriteFile("/proc/sys/net/ipv6/conf/"+nic+"/accept_dad", []byte("0"), 0),
		linkUp(index, attribute(unix.IFLA_ADDRESS, s.MAC), attribute(unix.IFLA_MTU, native.AppendUint32(nil, uint32(s.MTU)))),
		addAddress(index, unix.AF_INET, s.IPv4[:], 24),
		addAddress(index, unix.AF_INET6, s.IPv6[:], 64),
	)
	if err != nil || !s.Rxe {
		return err
	}
	return addRxe()
}

func addRxe() error {
	err := request(unix.NETLINK_RDMA, rdmaNewLink, 0,
		attribute(rdmaAttrDevName, []byte("rxe0\x00")),
		attribute(rdmaAttrLinkType, []byte("rxe\x00")),
		attribute(rdmaAttrNdevName, []byte(nic+"\x00")))
	if err != nil {
		return fmt.Errorf("adding rxe0: %w", err)
	}
	// As udev's rules do on a real system.
	err = errors.Join(os.Chmod("/dev/infiniband/uverbs0", 0o666), os.Chmod("/dev/infiniband/rdma_cm", 0o666))
	if err != nil {
		return err
	}
	for range 6000 {
		state, _ := os.ReadFile("/sys/class/infiniband/rxe0/ports/1/state")
		gid, _ := os.ReadFile("/sys/class/infiniband/rxe0/ports/1/gids/2")
		if strings.Contains(string(state), "ACTIVE") && strings.HasPrefix(string(gid), "2001:") {
			return nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return errors.New("rxe0 did not become active with the IPv6 address as GID 2")
}

func linkUp(index uint32, attributes ...[]byte) error {
	info, err := binary.Append(nil, native, unix.IfInfomsg{Index: int32(index), Flags: unix.IFF_UP, Change: unix.IFF_UP})
	if err != nil {
		return err
	}
	return request(unix.NETLINK_ROUTE, unix.RTM_SETLINK, 0, info, slices.Concat(attributes...))
}

func addAddress(index uint32, family uint8, address []byte, prefix uint8) error {
	info, err := binary.Append(nil, native, unix.IfAddrmsg{Family: family, Prefixlen: prefix, Flags: unix.IFA_F_NODAD, Index: index})
	if err != nil {
		return err
	}
	return request(unix.NETLINK_ROUTE, unix.RTM_NEWADDR, unix.NLM_F_CREATE, info, attribute(unix.IFA_LOCAL, address))
}

func attribute(kind uint16, value []byte) []byte {
	b := native.AppendUint16(nil, uint16(unix.SizeofNlAttr+len(value)))
	b = native.AppendUint16(b, kind)
	return slices.Concat(b, value, make([]byte, -len(value)&3))
}

// request sends one message to the kernel and returns the error it answers with.
func request(protocol int, kind, flags uint16, parts ...[]byte) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return os.NewSyscallError("netlink socket", err)
	}
	defer unix.Close(fd)
	body := slices.Concat(parts...)
	header, err := binary.Append(nil, native, unix.NlMsghdr{
		Len: uint32(unix.NLMSG_HDRLEN + len(body)), Type: kind, Flags: flags | unix.NLM_F_REQUEST | unix.NLM_F_ACK,
	})
	if err != nil {
		return err
	}
	if _, err := unix.Write(fd, slices.Concat(header, body)); err != nil {
		return os.NewSyscallError("netlink write", err)
	}
	answer := make([]byte, 4096)
	if _, err := unix.Read(fd, answer); err != nil {
		return os.NewSyscallError("netlink read", err)
	}
	if code := int32(native.Uint32(answer[unix.NLMSG_HDRLEN:])); code != 0 {
		return fmt.Errorf("netlink message %d: %w", kind, unix.Errno(-code))
	}
	return nil
}
