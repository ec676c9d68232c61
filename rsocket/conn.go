package rsocket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/internal/spin"
	"github.com/verbena/verbena/verbs"
)

const network = "rsocket"

// linger is how long Close waits for what was written to reach the peer.
const linger = 30 * time.Second

// Conn is a stream of bytes over one RC QP. It is a net.Conn, whose addresses
// are of type *net.TCPAddr.
type Conn struct {
	conn    *cm.Conn
	cq      *verbs.CQ
	cancel  context.CancelFunc
	stopped chan struct{}

	mu        sync.Mutex
	changed   sync.Cond
	stream    *stream
	broken    error // why the QP is of no more use
	writing   bool  // a Write is under way, and others keep out of its bytes
	writeShut bool
	closed    bool

	readBy, writeBy deadline
	keepAlive       *time.Timer
}

var _ net.Conn = (*Conn)(nil)

func newConn(conn *cm.Conn, s *stream, peer hello, keepAlive time.Duration) *Conn {
	ctx, cancel := context.WithCancel(context.Background())
	c := &Conn{conn: conn, cq: s.qp.SendCQ(), stream: s, cancel: cancel, stopped: make(chan struct{})}
	c.changed.L = &c.mu
	c.mu.Lock()
	defer c.mu.Unlock()
	c.check(s.start(peer))
	if keepAlive > 0 {
		c.keepAlive = time.AfterFunc(keepAlive, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if !c.closed && c.broken == nil && !s.peerClosed {
				c.check(s.probe())
				c.keepAlive.Reset(keepAlive)
			}
		})
	}
	go c.serve(ctx)
	return c
}

// serve handles completions while no Read or Write does.
func (c *Conn) serve(ctx context.Context) {
	defer close(c.stopped)
	for {
		// Arming comes first, so that a completion after the poll is notified.
		err := c.cq.Arm(false)
		c.mu.Lock()
		c.poll()
		c.check(err)
		broken := c.broken != nil
		c.mu.Unlock()
		if broken {
			return
		}
		if err := c.cq.WaitNotification(ctx); err != nil {
			c.mu.Lock()
			c.check(err)
			c.mu.Unlock()
			return
		}
	}
}

func (c *Conn) poll() {
	if c.broken != nil {
		return
	}
	progress, err := c.stream.poll()
	if c.check(err); progress {
		c.changed.Broadcast()
	}
}

// check records the first failure, in the terms of a socket.
func (c *Conn) check(err error) {
	if err == nil || c.broken != nil {
		return
	}
	if _, completion := errors.AsType[verbs.Status](err); completion {
		switch err = c.stream.qp.Err(); {
		case err == nil:
			err = syscall.ECONNRESET // flushed by a disconnection
		case errors.Is(err, verbs.StatusRetryExceeded):
			err = fmt.Errorf("%w (%w)", syscall.ETIMEDOUT, err)
		default:
			err = fmt.Errorf("%w (%w)", syscall.ECONNRESET, err)
		}
	}
	c.broken = err
	c.changed.Broadcast()
}

// await returns once ready is true, or with why it will not be. It polls for
// some microseconds before it sleeps. The caller holds c.mu.
func (c *Conn) await(by *deadline, ready func() bool) error {
	var err error
	settled := func() bool {
		switch {
		case c.closed:
			err = net.ErrClosed
		case by.passed():
			err = os.ErrDeadlineExceeded
		case ready():
		case c.broken != nil:
			err = c.broken
		default:
			return false
		}
		return true
	}
	if settled() {
		return err
	}
	if c.poll(); settled() {
		return err
	}
	c.mu.Unlock()
	spin.Until(func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.poll()
		return settled()
	})
	c.mu.Lock()
	for err = nil; !settled(); {
		c.changed.Wait()
	}
	return err
}

// Read returns io.EOF once the peer has closed its side and all its data is
// read. If the connection broke instead, the error wraps syscall.ECONNRESET, or
// syscall.ETIMEDOUT if the peer no longer answers.
func (c *Conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.stream
	if err := c.await(&c.readBy, func() bool { return s.readable() || s.peerShut || len(p) == 0 }); err != nil {
		return 0, c.failed("read", err)
	}
	if !s.readable() && len(p) > 0 {
		return 0, io.EOF
	}
	n := s.take(p)
	if c.broken == nil {
		c.check(s.sendControls())
	}
	return n, nil
}

// Write returns once p is on its way. It waits while the peer's buffer is full.
// After CloseWrite or the peer's Close, the error wraps syscall.EPIPE.
func (c *Conn) Write(p []byte) (n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.await(&c.writeBy, func() bool { return !c.writing }); err != nil {
		return 0, c.failed("write", err)
	}
	c.writing = true
	for first := true; err == nil && (first || n < len(p)); first = false {
		var sent int
		sent, err = c.writeSome(p[n:])
		n += sent
	}
	c.writing = false
	c.changed.Broadcast()
	return n, c.failed("write", err)
}

func (c *Conn) writeSome(p []byte) (int, error) {
	s := c.stream
	err := c.await(&c.writeBy, func() bool { return s.writable() || c.writeShut || s.peerClosed || len(p) == 0 })
	switch {
	case err != nil:
		return 0, err
	case c.writeShut || s.peerClosed:
		return 0, syscall.EPIPE
	case c.broken != nil || len(p) == 0:
		return 0, c.broken
	}
	n, err := s.put(p)
	c.check(err)
	return n, c.broken
}

// CloseWrite tells the peer that no more data will follow. Reading goes on.
func (c *Conn) CloseWrite() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return c.failed("close", net.ErrClosed)
	case c.writeShut || c.stream.peerClosed:
		return nil
	case c.broken == nil:
		c.writeShut = true
		c.changed.Broadcast()
		c.check(c.stream.control(controlShutdown))
	}
	return c.failed("close", c.broken)
}

// Close wakes Read and Write, and ends the connection. No kernel sends for a
// process that has gone, so Close first waits, for up to 30 s, until what was
// written is in the peer's buffer. It returns an error if some may be lost.
func (c *Conn) Close() error {
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return c.failed("close", net.ErrClosed)
	}
	c.closed = true
	c.changed.Broadcast()
	lost := c.flush()
	c.readBy.set(time.Time{}, nil)
	c.writeBy.set(time.Time{}, nil)
	if c.keepAlive != nil {
		c.keepAlive.Stop()
	}
	c.check(net.ErrClosed)
	c.mu.Unlock()

	c.cancel()
	<-c.stopped
	return c.failed("close", errors.Join(lost, c.conn.Close(), c.cq.Close()))
}

func (c *Conn) flush() error {
	s := c.stream
	// A peer that broke the protocol is not told that all went well.
	if c.broken == nil {
		c.check(s.control(controlDisconnect))
	}
	c.writeBy.set(time.Now().Add(linger), &c.changed)
	for !s.idle() && c.broken == nil && !c.writeBy.passed() {
		c.changed.Wait()
	}
	switch {
	case s.data == 0 || s.peerClosed:
		return nil
	case c.broken != nil:
		return fmt.Errorf("data may be lost: %w", c.broken)
	}
	return fmt.Errorf("data may be lost: %w", os.ErrDeadlineExceeded)
}

// LocalAddr returns this side's address.
func (c *Conn) LocalAddr() net.Addr { return net.TCPAddrFromAddrPort(c.conn.LocalAddr()) }

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.conn.RemoteAddr()) }

func (c *Conn) failed(op string, err error) error {
	if err == nil {
		return nil
	}
	return &net.OpError{Op: op, Net: network, Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}
