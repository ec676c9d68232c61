package neighbor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// patience covers three solicitations, a second apart, as the kernel sends them.
const patience = 3 * time.Second

// Resolve returns the MAC address of the next hop from source, on the named
// interface, to destination. If the kernel does not know it yet, Resolve makes it
// ask, by sending an empty datagram to the next hop's discard port.
func Resolve(name string, source, destination netip.Addr) (net.HardwareAddr, error) {
	if source.Is4() != destination.Is4() {
		return nil, fmt.Errorf("%v and %v are of different IP versions", source, destination)
	}
	link, err := net.InterfaceByName(name)
	if err != nil {
		return nil, fmt.Errorf("network interface %q: %w", name, err)
	}
	if link.Flags&net.FlagLoopback != 0 || destination == source {
		return link.HardwareAddr, nil
	}
	hop, local, err := route(link.Index, source, destination)
	if err != nil {
		return nil, fmt.Errorf("no route: %w", err)
	}
	if local {
		return link.HardwareAddr, nil
	}
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; time.Now().Before(deadline); pause = min(2*pause, 100*time.Millisecond) {
		if mac, err := lookup(link.Index, hop); mac != nil || err != nil {
			return mac, err
		}
		if pause == time.Millisecond {
			if err := solicit(link.Index, hop); err != nil {
				return nil, fmt.Errorf("solicit %v: %w", hop, err)
			}
		}
		time.Sleep(pause)
	}
	return nil, fmt.Errorf("%v does not answer on %s: %w", hop, name, unix.EHOSTUNREACH)
}

func family(addr netip.Addr) uint8 {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

// route returns the next hop, or that the destination is this host.
func route(link int, source, destination netip.Addr) (hop netip.Addr, local bool, err error) {
	bits := uint8(destination.BitLen())
	header, attrs, err := query(unix.RTM_GETROUTE, unix.RtMsg{Family: family(destination), Dst_len: bits, Src_len: bits}, attributes{
		unix.RTA_DST: destination.AsSlice(), unix.RTA_SRC: source.AsSlice(), unix.RTA_OIF: binary.NativeEndian.AppendUint32(nil, uint32(link)),
	})
	if err != nil {
		return netip.Addr{}, false, err
	}
	gateway := attrs[unix.RTA_GATEWAY]
	if via := attrs[unix.RTA_VIA]; len(via) > 2 { // a gateway of the other IP version, after its family
		gateway = via[2:]
	}
	if addr, ok := netip.AddrFromSlice(gateway); ok {
		return addr, false, nil
	}
	return destination, header.Type == unix.RTN_LOCAL, nil
}

// lookup returns the neighbour's address, or nil if the kernel has none to use.
func lookup(link int, hop netip.Addr) (net.HardwareAddr, error) {
	const usable = unix.NUD_PERMANENT | unix.NUD_NOARP | unix.NUD_REACHABLE | unix.NUD_PROBE | unix.NUD_STALE | unix.NUD_DELAY
	header, attrs, err := query(unix.RTM_GETNEIGH, unix.NdMsg{Family: family(hop), Ifindex: int32(link)}, attributes{unix.NDA_DST: hop.AsSlice()})
	if errors.Is(err, unix.ENOENT) || err == nil && header.State&usable == 0 {
		return nil, nil
	}
	return attrs[unix.NDA_LLADDR], err
}

func solicit(link int, hop netip.Addr) error {
	const discard = 9
	dialer := net.Dialer{Control: func(_, _ string, conn syscall.RawConn) (err error) {
		control := conn.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, link) })
		return errors.Join(control, err)
	}}
	conn, err := dialer.Dial("udp", netip.AddrPortFrom(hop.WithZone(strconv.Itoa(link)), discard).String())
	if err != nil {
		return err
	}
	_, err = conn.Write(nil)
	return errors.Join(err, conn.Close())
}

type attributes map[uint16][]byte

// query sends one rtnetlink request, whose answer has a header of the same type.
func query[Header any](kind uint16, header Header, attrs attributes) (answer Header, answerAttrs attributes, err error) {
	body, _ := binary.Append(nil, binary.NativeEndian, header)
	for id, value := range attrs { // every value is a multiple of 4 bytes long
		body, _ = binary.Append(body, binary.NativeEndian, unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(value)), Type: id})
		body = append(body, value...)
	}
	request, _ := binary.Append(nil, binary.NativeEndian, unix.NlMsghdr{Len: uint32(unix.NLMSG_HDRLEN + len(body)), Type: kind, Flags: unix.NLM_F_REQUEST})
	data, err := exchange(append(request, body...))
	if err != nil {
		return answer, nil, err
	}
	n, err := binary.Decode(data, binary.NativeEndian, &answer)
	answerAttrs = attributes{}
	for rest := data[n:]; len(rest) >= unix.SizeofRtAttr; {
		size := int(binary.NativeEndian.Uint16(rest))
		if size < unix.SizeofRtAttr || size > len(rest) {
			break
		}
		answerAttrs[binary.NativeEndian.Uint16(rest[2:])] = rest[unix.SizeofRtAttr:size]
		rest = rest[min(len(rest), (size+3)&^3):]
	}
	return answer, answerAttrs, err
}

func exchange(request []byte) ([]byte, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was stored
	if err := unix.Sendto(fd, request, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return nil, os.NewSyscallError("sendto", err)
	}
	buf := make([]byte, 4096)
	n, _, err := unix.Recvfrom(fd, buf, unix.MSG_DONTWAIT) // the kernel has answered within sendto
	if err != nil {
		return nil, os.NewSyscallError("recvfrom", err)
	}
	messages, err := syscall.ParseNetlinkMessage(buf[:n])
	switch {
	case err != nil || len(messages) == 0 || len(messages[0].Data) < 4:
		return nil, errors.New("the kernel's netlink answer is cut short")
	case messages[0].Header.Type == unix.NLMSG_ERROR:
		return nil, unix.Errno(-int32(binary.NativeEndian.Uint32(messages[0].Data)))
	}
	return messages[0].Data, nil
}
