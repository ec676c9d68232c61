package softroce

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/verbs/driver"
)

// The device gets its packets from the host's IP stack, which drops those of a
// group that the host has not joined, and attaching a QP joins none. So each
// attachment has a socket that is in the group. It is never bound, and gets nothing.

type membership struct {
	qp    driver.Handle
	group driver.GID
	lid   uint16
}

func (m *mender) attach(qp driver.Handle, group driver.GID, lid uint16) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.inner.AttachMulticast(qp, group, lid); err != nil {
		return err
	}
	key, netdev := membership{qp, group, lid}, m.device.Attr("parent")
	link, err := net.InterfaceByName(netdev)
	// If the interface is in another namespace, the join must be made there.
	if _, again := m.joined[key]; again || err != nil {
		return nil
	}
	socket, err := join(group.Addr(), link.Index)
	if err != nil {
		return errors.Join(fmt.Errorf("join %v on %s: %w", group.Addr(), netdev, err), m.inner.DetachMulticast(qp, group, lid))
	}
	m.joined[key] = socket
	return nil
}

func (m *mender) detach(qp driver.Handle, group driver.GID, lid uint16) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.inner.DetachMulticast(qp, group, lid)
	key := membership{qp, group, lid}
	if socket, ok := m.joined[key]; ok && err == nil {
		delete(m.joined, key)
		_ = unix.Close(socket) // the descriptor is gone whatever close says
	}
	return err
}

// join returns a socket that keeps an interface in a group.
func join(group netip.Addr, index int) (int, error) {
	family := unix.AF_INET6
	if group.Is4() {
		family = unix.AF_INET
	}
	socket, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if group.Is4() {
		err = unix.SetsockoptIPMreqn(socket, unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP, &unix.IPMreqn{Multiaddr: group.As4(), Ifindex: int32(index)})
	} else {
		err = unix.SetsockoptIPv6Mreq(socket, unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP, &unix.IPv6Mreq{Multiaddr: group.As16(), Interface: uint32(index)})
	}
	if err != nil {
		return -1, errors.Join(err, unix.Close(socket))
	}
	return socket, nil
}
