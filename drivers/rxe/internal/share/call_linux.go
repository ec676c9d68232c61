package share

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/ownfd"
	"github.com/verbena/verbena/internal/shmem"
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
	uid    int  // of the other end
	pid    int  // of the other end, or 0 if that is in a PID namespace that ours does not hold
	silent bool // it was asked, and has not answered
}

// dial never waits. It refuses another user, who could read all traffic through the
// sockets. So a name can exist and give no call, as also if its backlog is full.
func (m *Member) dial(name string) (c *call, exists bool) {
	conn, err := ownfd.Brief(net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: name}))
	if err != nil {
		return nil, !errors.Is(err, syscall.ECONNREFUSED)
	}
	c = newCall(conn)
	if c.uid != m.uid {
		c.close()
		return nil, true
	}
	return c, true
}

func newCall(conn *net.UnixConn) *call {
	c := &call{conn: conn, uid: -1}
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // on any failure, the other end is no user
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				c.uid = int(peer.Uid)
				c.pid = int(peer.Pid)
			}
		})
	}
	c.allow(callTime)
	return c
}

func (m *Member) call(slot int) *call {
	c, _ := m.dial(m.slotName(slot))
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
	return record{kind: data[0], data: data[1:n], fds: shmem.DescriptorsIn(oob[:oobLen])}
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

// serve answers the calls to a name until that is closed, or the member begins to close.
func (m *Member) serve(name *net.UnixListener, isHome bool) {
	defer context.AfterFunc(m.closing, func() { _ = name.SetDeadline(time.Now()) })() // it fails only once closed
	for {
		conn, err := ownfd.Brief(name.AcceptUnix())
		switch {
		case err == nil:
			m.serving.Go(func() { m.answer(newCall(conn), isHome) })
		case errors.Is(err, net.ErrClosed) || m.closing.Err() != nil:
			return
		default:
			time.Sleep(10 * time.Millisecond) // out of descriptors, for now
		}
	}
}

func (m *Member) answer(c *call, isHome bool) {
	defer c.close()
	defer context.AfterFunc(m.closing, c.close)()
	if c.uid != m.uid {
		c.allow(firstWait) // a stranger cannot tie up descriptors
	}
	r := c.read()
	isMember := c.uid == m.uid || r.kind != kindAsk && len(r.fds) == 1 && isSameFile(r.fds[0], m.Socket(0))
	for _, fd := range r.fds {
		shmem.CloseFD(fd)
	}
	if !isMember {
		return
	}
	m.met.Store(true)
	switch {
	case r.kind == kindAsk:
		c.give(m.held(), r.index())
		m.take(c)
	case r.kind == kindMessage, r.kind == kindBroadcast && isHome:
		m.config.Receive(r.data)
	}
}

// proof is what goes with a message. A member whose process has changed its user shows
// by socket 0 that it is one.
func (m *Member) proof() []int {
	if held := m.held(); len(held) > 0 && unix.Geteuid() != m.uid {
		return held[:1]
	}
	return nil
}

func isSameFile(a, b int) bool {
	var statA, statB unix.Stat_t
	return unix.Fstat(a, &statA) == nil && unix.Fstat(b, &statB) == nil && statA.Dev == statB.Dev && statA.Ino == statB.Ino
}
