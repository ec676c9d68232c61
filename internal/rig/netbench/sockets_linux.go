package main

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/internal/rig/worker"
	"github.com/verbena/verbena/rsocket"
)

// sockets is the part of a Node for TCP and rsocket.
type sockets struct {
	algorithm string // of TCP
	listener  net.Listener
	conns     []net.Conn
}

func (n *Node) rsocketConfig() rsocket.Config {
	return rsocket.Config{Options: []cm.Option{cm.WithDevice(n.hca)}}
}

// Listen starts to listen on a free port.
func (n *Node) Listen(_ worker.None, address *string) (err error) {
	local := netip.AddrPortFrom(n.addr, 0).String()
	if n.hca == nil {
		n.listener, err = net.Listen("tcp", local)
	} else {
		n.listener, err = n.rsocketConfig().Listen(context.Background(), local)
	}
	if err == nil {
		*address = n.listener.Addr().String()
	}
	return err
}

// Accept adds a connection.
func (n *Node) Accept(worker.None, *worker.None) error {
	conn, err := n.listener.Accept()
	n.conns = append(n.conns, conn)
	return err
}

// Dial adds a connection.
func (n *Node) Dial(address string, _ *worker.None) error {
	dial := n.rsocketConfig().DialContext
	if n.hca == nil {
		dialer := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(n.addr, 0)), Control: n.chooseAlgorithm}
		dial = dialer.DialContext
	}
	conn, err := dial(context.Background(), "tcp", address)
	n.conns = append(n.conns, conn)
	return err
}

func (n *Node) chooseAlgorithm(_, _ string, raw syscall.RawConn) error {
	var refused error
	err := raw.Control(func(fd uintptr) {
		refused = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, n.algorithm)
	})
	return errors.Join(err, refused)
}

const chunk = 64 << 10

// Write writes so many bytes to each connection.
func (n *Node) Write(bytes int, _ *worker.None) error {
	return n.each(bytes, func(conn net.Conn, p []byte) (int, error) { return conn.Write(p) })
}

// Read reads so many bytes from each connection.
func (n *Node) Read(bytes int, _ *worker.None) error {
	return n.each(bytes, func(conn net.Conn, p []byte) (int, error) {
		count, err := io.ReadFull(conn, p)
		n.moved.Add(int64(count))
		return count, err
	})
}

func (n *Node) each(bytes int, move func(net.Conn, []byte) (int, error)) error {
	ended := make(chan error, len(n.conns))
	for _, conn := range n.conns {
		go func() {
			var err error
			buffer := make([]byte, chunk)
			for left := bytes; left > 0 && err == nil; {
				var count int
				count, err = move(conn, buffer[:min(left, chunk)])
				left -= count
			}
			ended <- err
		}()
	}
	for range n.conns {
		if err := <-ended; err != nil {
			return err
		}
	}
	return nil
}
