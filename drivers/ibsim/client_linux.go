package ibsim

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/registry"
)

// A control message has four words in host order, and then its data.
const (
	controlMagic      = 0xdeadbeef
	controlHeaderSize = 16
	controlDataSize   = 64

	controlError      = 0
	controlConnect    = 1
	controlDisconnect = 2
	controlNodeInfo   = 7
	controlPortInfo   = 8

	maxClients  = 10
	maxNodeName = 31
	// patience is how long the simulator may take to read or to answer.
	patience = 30 * time.Second
)

var (
	host       = binary.NativeEndian
	errRefused = errors.New("the simulator refused")
)

// client is one of the simulator's slots.
type client struct {
	data *net.UnixConn
	slot uint32

	mu      sync.Mutex // for one control message at a time
	control *net.UnixConn
}

// socket returns the address of one of a simulator's abstract sockets, whose
// names include their NUL.
func socket(sim, name string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixgram", Name: "@" + sim + ":" + name + "\x00"}
}

// running reports whether a simulator listens, without taking a slot.
func running(sim string) bool {
	conn, err := net.DialUnix("unixgram", nil, socket(sim, "ctl"))
	return err == nil && conn.Close() == nil
}

// connect takes a slot at a node. One client on a node may be its server, which
// gets the requests that the simulator does not answer itself.
func connect(ctx context.Context, sim, node string, server bool) (*client, error) {
	// The key names our sockets. C clients use their process ID, below 2^22.
	key := 1<<30 | rand.Uint32()>>2 //nolint:gosec // not a secret
	control, err := net.DialUnix("unixgram", socket(sim, fmt.Sprint("ctl", key)), socket(sim, "ctl"))
	if errors.Is(err, unix.ECONNREFUSED) {
		return nil, fmt.Errorf("%w: no simulator runs as %q; start ibsim, or set IBSIM_SOCKNAME", registry.ErrNoDevice, sim)
	} else if err != nil {
		return nil, err
	}
	// The simulator exits if this socket is not there when we connect.
	data, err := net.ListenUnixgram("unixgram", socket(sim, fmt.Sprint("in", key)))
	if err != nil {
		return nil, errors.Join(err, control.Close())
	}
	c := &client{control: control, data: data}

	request := make([]byte, 12, 12+maxNodeName)
	host.PutUint32(request, key)
	if server {
		host.PutUint32(request[8:], 1)
	}
	// For that reason too, a request that is out is not abandoned with ctx.
	var reply []byte
	if err = ctx.Err(); err == nil {
		reply, err = c.call(controlConnect, append(request, node...))
	}
	if err != nil {
		return nil, errors.Join(err, control.Close(), data.Close())
	}
	c.slot = host.Uint32(reply)
	if err := connectSocket(data, socket(sim, fmt.Sprint("out", c.slot))); err != nil {
		c.close()
		return nil, fmt.Errorf("connect to slot %d: %w", c.slot, err)
	}
	return c, nil
}

// connectSocket connects a socket that is bound already, which net cannot do.
func connectSocket(conn *net.UnixConn, to *net.UnixAddr) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var connectErr error
	err = raw.Control(func(fd uintptr) { connectErr = unix.Connect(int(fd), &unix.SockaddrUnix{Name: to.Name}) })
	return errors.Join(err, connectErr)
}

// call exchanges a control message, and returns the 64 bytes of the reply.
func (c *client) call(kind uint32, data []byte) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	message := make([]byte, controlHeaderSize+controlDataSize)
	for i, word := range []uint32{controlMagic, c.slot, kind, uint32(len(data))} {
		host.PutUint32(message[4*i:], word)
	}
	copy(message[controlHeaderSize:], data)
	if err := c.control.SetDeadline(time.Now().Add(patience)); err != nil {
		return nil, err
	}
	if _, err := c.control.Write(message); err != nil {
		return nil, err
	}
	for {
		n, err := c.control.Read(message)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, fmt.Errorf("the simulator did not answer in %v; was it started with -s? (%w)", patience, os.ErrDeadlineExceeded)
		case err != nil:
			return nil, err
		case n != len(message) || host.Uint32(message) != controlMagic:
			return nil, errors.New("the simulator sent a malformed control message")
		case host.Uint32(message[8:]) == controlError:
			return nil, errRefused
		case host.Uint32(message[8:]) == kind: // else it answers a call that timed out
			return message[controlHeaderSize:], nil
		}
	}
}

// close frees the slot. If the simulator has gone, there is none to free.
func (c *client) close() {
	_, _ = c.call(controlDisconnect, nil)
	_ = c.control.Close()
	_ = c.data.Close()
}
