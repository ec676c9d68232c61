// Package rendezvous makes the TCP connection over which two ends of a test
// tell each other their queue pairs, and finds the usual mistakes in those.
package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/verbena/verbena/verbs"
)

// headStart is how much earlier than its server a client may be started.
const headStart = 3 * time.Second

// Accept listens on address until one client has connected. It tells listening
// the address, whose port the system chooses if it was 0.
func Accept(ctx context.Context, address string, listening func(net.Addr)) (net.Conn, error) {
	ln, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer ln.Close()
	defer context.AfterFunc(ctx, func() { _ = ln.Close() })()
	listening(ln.Addr())
	conn, err := ln.Accept()
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return conn, err
}

// Dial connects to a server, and gives it a moment to start listening.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 30 * time.Second}
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if !errors.Is(err, syscall.ECONNREFUSED) {
			return conn, err
		}
		if time.Since(start) > headStart {
			return nil, fmt.Errorf("%w; start the server first", err)
		}
	}
}

func addrOf(a net.Addr) netip.Addr {
	if tcp, ok := a.(*net.TCPAddr); ok {
		return tcp.AddrPort().Addr().Unmap().WithZone("")
	}
	return netip.Addr{}
}

// Source says where a test's queue pairs are on their device.
type Source struct {
	Port     uint8 // 0 means the first active one
	GIDIndex *int  // nil means the best one
}

// Near fills in what s leaves open with the port and GID that have conn's local
// address, if the device has those: the peer is known to reach that address.
func (s Source) Near(hca *verbs.Context, conn net.Conn) Source {
	local := addrOf(conn.LocalAddr())
	device, err := hca.QueryDevice()
	if s.GIDIndex != nil || local.IsLoopback() || err != nil { // creating the QP will report err
		return s
	}
	for i := range device.Ports {
		gids, _ := hca.QueryGIDs(i + 1) // as above
		for _, e := range gids {
			if e.Type == verbs.GIDRoCEv2 && e.GID.Addr() == local && (s.Port == 0 || s.Port == i+1) {
				return Source{Port: i + 1, GIDIndex: &e.Index}
			}
		}
	}
	return s
}

// CheckReach returns an error if conn joins two hosts and one of the GIDs is a
// loopback address. RDMA would just time out.
func CheckReach(conn net.Conn, local, remote verbs.GID) error {
	here, there := addrOf(conn.LocalAddr()), addrOf(conn.RemoteAddr())
	switch {
	case here == there || there.IsLoopback():
		return nil
	case local.Addr().IsLoopback():
		return fmt.Errorf("the device is on %v, which %v cannot reach; use --device rxe:addr=%v", local.Addr(), there, here)
	case remote.Addr().IsLoopback():
		return fmt.Errorf("the peer's device is on %v, which is its loopback; there, use --device rxe:addr=%v", remote.Addr(), there)
	}
	return nil
}
