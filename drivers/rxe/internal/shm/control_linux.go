package shm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// The protocol version is part of the socket's name, so builds that differ in it
// do not meet, and use UDP.
const protocolVersion = 1

func socketName(addr netip.AddrPort) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixpacket", Name: fmt.Sprintf("@verbena/rxe/%d/%d/%v", protocolVersion, os.Geteuid(), addr)}
}

// The kinds of message.
const (
	msgHello   = iota + 1 // with the ring, from the device at Addr and Port
	msgWelcome            // the receiver has mapped the ring
	msgWake
	msgShare  // with a region
	msgShared // the receiver has mapped it
	msgUnshare
	msgUnshared // the receiver has read that, so the socket has room
)

// message is what travels over the socket.
type message struct {
	Kind, Port     uint32
	Addr           [16]byte
	Region         uint64
	Offset, Length int64
}

var (
	messageLen = binary.Size(message{})
	wakeUp     = encode(message{Kind: msgWake})
)

func encode(m message) []byte {
	b, _ := binary.Append(nil, native, m) // its size is fixed
	return b
}

// control is one end of the socket.
type control struct {
	conn *net.UnixConn
	// fd serves for sends that must not wait. The host's lock is held for those
	// and for close, so it is never used once it is closed.
	fd        int
	data, oob []byte
}

// newControl takes over conn, and closes it unless the other end is the same user.
func newControl(conn *net.UnixConn) (*control, error) {
	c := &control{conn: conn, data: make([]byte, messageLen+1), oob: make([]byte, unix.CmsgSpace(4))}
	raw, err := conn.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { c.fd = int(fd) })
	}
	var peer *unix.Ucred
	if err == nil {
		peer, err = unix.GetsockoptUcred(c.fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	}
	if err == nil && int(peer.Uid) != os.Geteuid() {
		err = errors.New("the other end belongs to another user")
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *control) close() { _ = c.conn.Close() } // nothing is lost: the peer sees the end

// send sends a message, with a descriptor unless that is -1. It never waits.
func (c *control) send(m message, fd int) error {
	var rights []byte
	if fd >= 0 {
		rights = unix.UnixRights(fd)
	}
	return unix.Sendmsg(c.fd, encode(m), rights, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}

// wake needs no check: any of the messages that fill a socket will wake the peer,
// and one that is broken is noticed by its reader.
func (c *control) wake() { _ = unix.Sendto(c.fd, wakeUp, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, nil) }

// receive waits for a message. The caller closes its descriptor, if that is not -1.
func (c *control) receive() (m message, fd int, err error) {
	n, oobn, _, _, err := c.conn.ReadMsgUnix(c.data, c.oob)
	if err != nil {
		return m, -1, err
	}
	if oobn == 0 && bytes.Equal(c.data[:n], wakeUp) {
		return message{Kind: msgWake}, -1, nil // the one that is common, without allocating
	}
	fd = oneDescriptor(c.oob[:oobn])
	if n != messageLen {
		closeFD(fd)
		return m, -1, errors.New("a message has the wrong length")
	}
	var decoded message
	_, err = binary.Decode(c.data, native, &decoded)
	return decoded, fd, err
}

func oneDescriptor(oob []byte) (kept int) {
	kept = -1
	messages, _ := unix.ParseSocketControlMessage(oob) // the kernel wrote it
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m) // other kinds have none
		for _, fd := range fds {
			closeFD(kept)
			kept = fd
		}
	}
	return kept
}

func closeFD(fd int) {
	if fd >= 0 {
		_ = unix.Close(fd)
	}
}

// receiveWithin is receive for the greeting.
func (c *control) receiveWithin(limit time.Duration) (message, int, error) {
	_ = c.conn.SetReadDeadline(time.Now().Add(limit)) // if the socket is closed, so is the read
	defer func() { _ = c.conn.SetReadDeadline(time.Time{}) }()
	return c.receive()
}

// hungUp reports whether the other end has closed.
func (c *control) hungUp() bool {
	fds := []unix.PollFd{{Fd: int32(c.fd), Events: unix.POLLRDHUP}}
	n, _ := unix.Poll(fds, 0)
	return n > 0
}
