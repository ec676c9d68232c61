package share

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A call is a connection to a member's name. Each record on it starts with its kind.
// The caller sends one message, or asks for sockets and then gives its new ones.
const (
	kindMessage   = iota + 1 // the bytes follow
	kindBroadcast            // the same, but only a home slot takes it
	kindAsk                  // for the sockets from an index on, in 2 bytes
	kindSockets              // the index of the first, in 2 bytes; one without descriptors ends them
)

const (
	// maxRights is below the kernel's limit for one record.
	maxRights = 200
	// callTime bounds a call whose other end has been stopped.
	callTime = 5 * time.Second
)

// call is nil if nobody was reached.
type call struct {
	conn   *net.UnixConn
	pid    int  // of the other end, or 0 if that is in a PID namespace that ours does not hold
	silent bool // it was asked, and has not answered
}

// dial never waits. A name can exist although its backlog is full.
func dial(name string) (c *call, exists bool) {
	conn, err := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: name})
	if err != nil {
		return nil, !errors.Is(err, syscall.ECONNREFUSED)
	}
	c = newCall(conn)
	return c, c != nil
}

// newCall refuses another user, who could read all traffic through the sockets.
func newCall(conn *net.UnixConn) *call {
	var peer *unix.Ucred
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // on any failure, peer stays nil
			if got, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				peer = got
			}
		})
	}
	c := &call{conn: conn}
	if peer == nil || int(peer.Uid) != os.Geteuid() {
		c.close()
		return nil
	}
	c.pid = int(peer.Pid)
	c.allow(callTime)
	return c
}

func (m *Member) call(slot int) *call {
	c, _ := dial(m.slotName(slot))
	if c != nil {
		m.met.Store(true)
	}
	return c
}

func (c *call) allow(d time.Duration) { _ = c.conn.SetDeadline(time.Now().Add(d)) } // it fails only once closed

func (c *call) close() {
	if c != nil {
		_ = c.conn.Close() // what was written is still delivered
	}
}

func (c *call) write(kind byte, data []byte, fds []int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	_, _, err := c.conn.WriteMsgUnix(append([]byte{kind}, data...), rights, nil)
	return err
}

type record struct {
	kind byte // 0 at the end of the call
	data []byte
	fds  []int
}

func (c *call) read() (r record) {
	data, oob := make([]byte, 1+maxMessage), make([]byte, unix.CmsgSpace(4*maxRights))
	n, oobLen, _, _, err := c.conn.ReadMsgUnix(data, oob)
	if err != nil || n == 0 {
		return r
	}
	r = record{kind: data[0], data: data[1:n]}
	messages, _ := unix.ParseSocketControlMessage(oob[:oobLen]) // the kernel wrote it
	for i := range messages {
		rights, _ := unix.ParseUnixRights(&messages[i]) // other kinds have none
		r.fds = append(r.fds, rights...)
	}
	return r
}

func encodeIndex(index int) []byte { return binary.BigEndian.AppendUint16(nil, uint16(index)) }

// index returns the index that a record has, or else one that no socket has.
func (r record) index() int {
	if len(r.data) != 2 {
		return 1 << 16
	}
	return int(binary.BigEndian.Uint16(r.data))
}

// give sends the sockets from an index on. If that fails, the other end does without.
func (c *call) give(sockets []int, index int) {
	if c.silent {
		return // descriptors on their way to a stopped process could be reached by nobody
	}
	for chunk := range slices.Chunk(sockets[min(index, len(sockets)):], maxRights) {
		if c.write(kindSockets, encodeIndex(index), chunk) != nil {
			return
		}
		index += len(chunk)
	}
	_ = c.write(kindSockets, encodeIndex(index), nil)
}

// take holds the sockets that the other end gives. It reports whether all have come.
func (m *Member) take(c *call) bool {
	for {
		r := c.read()
		m.hold(r.index(), r.fds)
		if r.kind != kindSockets || len(r.fds) == 0 {
			return r.kind == kindSockets
		}
	}
}

// fetch asks for the sockets that this member lacks, and reports whether they came.
func (m *Member) fetch(c *call, wait time.Duration) bool {
	c.allow(wait)
	c.silent = c.write(kindAsk, encodeIndex(len(m.held())), nil) != nil || !m.take(c)
	c.allow(callTime)
	return !c.silent
}

// serve answers the calls to a name until that, or the member, is closed.
func (m *Member) serve(name *net.UnixListener, isHome bool) {
	m.serving.Go(func() {
		defer context.AfterFunc(m.closing, func() { _ = name.Close() })() // a caller that was not served asks another
		for {
			conn, err := name.AcceptUnix()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(10 * time.Millisecond) // out of descriptors, for now
			default:
				m.serving.Go(func() { m.answer(newCall(conn), isHome) })
			}
		}
	})
}

func (m *Member) answer(c *call, isHome bool) {
	if c == nil {
		return
	}
	defer c.close()
	defer context.AfterFunc(m.closing, c.close)()
	m.met.Store(true)
	r := c.read()
	for _, fd := range r.fds {
		closeFD(fd)
	}
	switch {
	case r.kind == kindAsk:
		c.give(m.held(), r.index())
		m.take(c)
	case r.kind == kindMessage, r.kind == kindBroadcast && isHome:
		m.config.Receive(r.data)
	}
}
