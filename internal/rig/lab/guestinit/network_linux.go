package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/rig/lab/agent"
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
	if err := setLink(loopback, unix.IFF_UP); err != nil || s.MAC == nil {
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
		setLink(index, 0, attribute(unix.IFLA_ADDRESS, s.MAC), attribute(unix.IFLA_MTU, native.AppendUint32(nil, uint32(s.MTU)))),
	)
	if err != nil {
		return err
	}
	// The kernel fills a GID table from a scan of the new device's addresses and
	// from a queue of changes, and the two race. To get the same indices every
	// time, rxe0 starts with no address and is given one at a time.
	if s.Rxe {
		if err := addRxe(); err != nil {
			return err
		}
	}
	if err := setLink(index, unix.IFF_UP); err != nil {
		return err
	}
	for i, address := range []netip.Addr{netip.AddrFrom4(s.IPv4), netip.AddrFrom16(s.IPv6)} {
		if err := addAddress(index, address); err != nil {
			return err
		}
		if s.Rxe {
			if err := awaitPort(fmt.Sprint("gids/", i+1), netip.AddrFrom16(address.As16()).StringExpanded()); err != nil {
				return err
			}
		}
	}
	if s.Rxe {
		return awaitPort("state", "4: ACTIVE")
	}
	return nil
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
	return errors.Join(os.Chmod("/dev/infiniband/uverbs0", 0o666), os.Chmod("/dev/infiniband/rdma_cm", 0o666))
}

// awaitPort waits until a file of rxe0's port in sysfs holds the given line.
func awaitPort(name, want string) error {
	var text []byte
	for range 6000 {
		text, _ = os.ReadFile("/sys/class/infiniband/rxe0/ports/1/" + name) // some kernels refuse to read an empty GID
		if string(text) == want+"\n" {
			return nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return fmt.Errorf("rxe0's %s is %q, not %q", name, text, want)
}

// setLink sets the given flags and attributes of an interface.
func setLink(index, flags uint32, attributes ...[]byte) error {
	info, err := binary.Append(nil, native, unix.IfInfomsg{Index: int32(index), Flags: flags, Change: flags})
	if err != nil {
		return err
	}
	return request(unix.NETLINK_ROUTE, unix.RTM_SETLINK, 0, info, slices.Concat(attributes...))
}

func addAddress(index uint32, address netip.Addr) error {
	family, prefix := uint8(unix.AF_INET6), uint8(64)
	if address.Is4() {
		family, prefix = unix.AF_INET, 24
	}
	info, err := binary.Append(nil, native, unix.IfAddrmsg{Family: family, Prefixlen: prefix, Flags: unix.IFA_F_NODAD, Index: index})
	if err != nil {
		return err
	}
	return request(unix.NETLINK_ROUTE, unix.RTM_NEWADDR, unix.NLM_F_CREATE, info, attribute(unix.IFA_LOCAL, address.AsSlice()))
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
