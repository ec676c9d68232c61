package host

import (
	"cmp"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/ownfd"
)

// path is what chooses a route.
type path struct {
	from, to netip.Addr // without zones; from may be the zero Addr
	netdev   uint32     // the index of the zone, or 0
}

func newPath(from, to netip.Addr) (p path, err error) {
	p.from = from.Unmap().WithZone("")
	p.to = to.Unmap().WithZone("")
	if !to.IsValid() || from.IsValid() && p.from.Is4() != p.to.Is4() {
		return p, unix.EAFNOSUPPORT
	}
	if zone := cmp.Or(to.Zone(), from.Zone()); zone != "" {
		p.netdev, err = zoneIndex(zone)
	}
	return p, err
}

// zoneIndex takes an interface's name or index. Package net would list all interfaces.
func zoneIndex(zone string) (uint32, error) {
	request, err := unix.NewIfreq(zone)
	if err != nil {
		return 0, err
	}
	fd, err := ownfd.Keep(unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0))
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	if unix.IoctlIfreq(fd, unix.SIOCGIFINDEX, request) == nil {
		return request.Uint32(), nil
	}
	index, err := strconv.ParseUint(zone, 10, 31)
	return uint32(index), err
}

// family is what differs between the versions of IP.
type family struct {
	domain, level    int
	mtu, mtuDiscover int // socket options
}

func (p path) family() family {
	if p.to.Is4() {
		return family{unix.AF_INET, unix.IPPROTO_IP, unix.IP_MTU, unix.IP_MTU_DISCOVER}
	}
	return family{unix.AF_INET6, unix.IPPROTO_IPV6, unix.IPV6_MTU, unix.IPV6_MTU_DISCOVER}
}

func (p path) sockaddr(addr netip.Addr, port int) unix.Sockaddr {
	if addr.Is4() {
		return &unix.SockaddrInet4{Addr: addr.As4(), Port: port}
	}
	return &unix.SockaddrInet6{Addr: addr.As16(), Port: port, ZoneId: p.netdev}
}

// connect returns a UDP socket to the peer's discard port that never fragments,
// and the MTU of its route.
func (p path) connect() (fd, mtu int, err error) {
	f := p.family()
	fd, err = ownfd.Keep(unix.Socket(f.domain, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0))
	if err != nil {
		return 0, 0, err
	}
	err = unix.SetsockoptInt(fd, f.level, f.mtuDiscover, unix.IP_PMTUDISC_DO) // IPv6 has the same value
	if err == nil && p.from.IsValid() {
		err = unix.Bind(fd, p.sockaddr(p.from, 0))
	}
	if err == nil {
		err = unix.Connect(fd, p.sockaddr(p.to, discardPort))
	}
	if err == nil {
		mtu, err = unix.GetsockoptInt(fd, f.level, f.mtu)
	}
	if err != nil {
		return 0, 0, errors.Join(err, unix.Close(fd))
	}
	return fd, mtu, nil
}

// hasRouter reports whether the peer may be beyond the next hop.
func (p path) hasRouter() bool {
	if p.to.IsLoopback() || p.to.IsLinkLocalUnicast() || p.to.IsMulticast() {
		return false
	}
	attrs, err := p.lookUpRoute()
	return err == nil && slices.ContainsFunc(attrs, func(a syscall.NetlinkRouteAttr) bool {
		return a.Attr.Type == unix.RTA_GATEWAY || a.Attr.Type == unix.RTA_VIA
	})
}

// lookUpRoute does what `ip route get` does.
func (p path) lookUpRoute() ([]syscall.NetlinkRouteAttr, error) {
	fd, err := ownfd.Keep(unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE))
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	if err := unix.Sendto(fd, p.routeRequest(), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return nil, err
	}
	reply := make([]byte, 4096)
	n, _, err := unix.Recvfrom(fd, reply, unix.MSG_DONTWAIT) // the kernel answers within the send
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseNetlinkMessage(reply[:n])
	if err != nil || len(messages) == 0 || messages[0].Header.Type != unix.RTM_NEWROUTE {
		return nil, cmp.Or[error](err, unix.ENETUNREACH)
	}
	return syscall.ParseNetlinkRouteAttr(&messages[0])
}

// routeRequest is a netlink header, a struct rtmsg, and the addresses as attributes.
func (p path) routeRequest() []byte {
	order := binary.NativeEndian
	request := make([]byte, unix.SizeofNlMsghdr+unix.SizeofRtMsg)
	order.PutUint16(request[4:], unix.RTM_GETROUTE)
	order.PutUint16(request[6:], unix.NLM_F_REQUEST)
	copy(request[unix.SizeofNlMsghdr:], []byte{byte(p.family().domain), byte(p.to.BitLen()), byte(p.from.BitLen())})
	add := func(kind uint16, addr netip.Addr) {
		request = order.AppendUint16(request, uint16(unix.SizeofRtAttr+addr.BitLen()/8))
		request = order.AppendUint16(request, kind)
		request = append(request, addr.AsSlice()...)
	}
	add(unix.RTA_DST, p.to)
	if p.from.IsValid() {
		add(unix.RTA_SRC, p.from)
	}
	order.PutUint32(request, uint32(len(request)))
	return request
}
