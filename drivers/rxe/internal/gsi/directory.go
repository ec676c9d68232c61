package gsi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/verbena/verbena/cm/driver"
)

// Every process has a device of its own somewhere on loopback, yet all expect to
// listen on 127.0.0.1 and to reach each other there. So a listener posts a
// notice: a Unix socket, named after its address, that tells where its device
// is. The notice keeps ports unique across processes, and ends with its process.
// It sends one line and reads nothing: noticeVersion, a space, ADDRESS:UDPPORT.

const noticeVersion = "1"

// notice is the entry of one listener in the host's directory.
type notice struct {
	socket net.Listener
	served sync.WaitGroup
}

func noticeName(protocol driver.Protocol, addr netip.Addr, port uint16) string {
	host := strings.ReplaceAll(addr.WithZone("").String(), ":", "_")
	return noticeSocket(fmt.Sprintf("verbena-cm-%d-%s-%d", protocol, host, port))
}

// postNotice announces that the listener on local is at device.
func postNotice(protocol driver.Protocol, local, device netip.AddrPort) (*notice, error) {
	addr := local.Addr()
	if addr.IsUnspecified() && !device.Addr().IsLoopback() {
		addr = device.Addr() // all that this device has
	}
	socket, err := listenNotice(noticeName(protocol, addr, local.Port()))
	if err != nil {
		return nil, err
	}
	n := &notice{socket: socket}
	n.served.Go(func() { n.serve(device) })

	// Our notice is up first, so of two that overlap at least one sees the other.
	for _, other := range append(wildcardsOver(addr), netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback(), netip.IPv4Unspecified()) {
		if other == addr || !covers(addr, other) && !covers(other, addr) {
			continue
		}
		if conn, err := net.Dial("unix", noticeName(protocol, other, local.Port())); err == nil {
			_ = conn.Close() // nothing was written
			n.remove()
			return nil, driver.ErrAddrInUse
		}
	}
	return n, nil
}

// wildcardsOver returns the wildcard notices that could stand for addr.
func wildcardsOver(addr netip.Addr) []netip.Addr {
	switch {
	case !addr.IsLoopback() && !addr.IsUnspecified():
		return nil
	case addr.Is4():
		return []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()}
	}
	return []netip.Addr{netip.IPv6Unspecified()}
}

func (n *notice) serve(device netip.AddrPort) {
	for {
		conn, err := n.socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors, for now
			continue
		}
		// One line fits the socket's buffer, so this cannot block. A reader that
		// has gone needs no answer.
		fmt.Fprintln(conn, noticeVersion, device)
		_ = conn.Close()
	}
}

func (n *notice) remove() {
	_ = n.socket.Close() // it holds no data
	n.served.Wait()
}

// findDevice returns the device of the listener on remote, if that is on this
// host. found is false if it is not.
func findDevice(ctx context.Context, protocol driver.Protocol, remote netip.AddrPort) (device netip.AddrPort, found bool, err error) {
	for _, addr := range append([]netip.Addr{remote.Addr()}, wildcardsOver(remote.Addr())...) {
		line, err := readNotice(ctx, noticeName(protocol, addr, remote.Port()))
		if err != nil {
			return device, false, fmt.Errorf("look for the listener on this host: %w", err)
		}
		// Any process can post a notice, so it must not lead off the host.
		device, ok := parseNotice(line)
		if ok && (sameHost(device, remote) || device.Addr().IsLoopback() && remote.Addr().IsLoopback()) {
			return device, true, nil
		}
	}
	return device, false, nil
}

func parseNotice(line string) (netip.AddrPort, bool) {
	version, where, _ := strings.Cut(strings.TrimSpace(line), " ")
	device, err := netip.ParseAddrPort(where)
	return device, err == nil && version == noticeVersion
}

// readNotice returns "" if there is no such notice.
func readNotice(ctx context.Context, name string) (string, error) {
	const patience, maxLine = 25 * time.Second, 128
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", name)
	for noticeBusy(err) {
		time.Sleep(time.Millisecond)
		conn, err = new(net.Dialer).DialContext(ctx, "unix", name)
	}
	if err != nil {
		if ctx.Err() == nil && noticeAbsent(err) {
			return "", nil
		}
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	// A listener that closes just now resets the socket, and is absent too.
	line, _ := io.ReadAll(io.LimitReader(conn, maxLine))
	return string(line), ctx.Err()
}
