package rsocket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/verbs"
)

// Config changes the defaults of Listen and Dial. The zero value has them all.
type Config struct {
	_ struct{}
	// BufferSize is the size of a connection's send buffer and of its receive
	// buffer, from 4 KiB to 512 MiB. Kernel devices count both against
	// RLIMIT_MEMLOCK. The default is 128 KiB.
	BufferSize int
	// KeepAlive is how often an idle connection checks that its peer is there.
	// The default is 15 s, and a negative value turns it off.
	KeepAlive time.Duration
	// Options go to package cm: the device, the backlog, timeouts and so on.
	Options []cm.Option
}

const (
	defaultBufferSize = 128 << 10
	minBufferSize     = 4 << 10
	maxBufferSize     = 512 << 20
	defaultKeepAlive  = 15 * time.Second
)

func (c Config) complete() (Config, error) {
	c.BufferSize, c.KeepAlive = cmp.Or(c.BufferSize, defaultBufferSize), cmp.Or(c.KeepAlive, defaultKeepAlive)
	if c.BufferSize < minBufferSize || c.BufferSize > maxBufferSize {
		return c, fmt.Errorf("%w: BufferSize is %d, and must be from %d to %d", cm.ErrInvalid, c.BufferSize, minBufferSize, maxBufferSize)
	}
	c.BufferSize &^= 1 // it has two halves
	return c, nil
}

// Dial connects to address, which is "host:port".
func Dial(ctx context.Context, address string) (*Conn, error) { return Config{}.Dial(ctx, address) }

// Dial connects to address, which is "host:port". A port on which nothing
// listens gives an error that wraps syscall.ECONNREFUSED.
func (c Config) Dial(ctx context.Context, address string) (*Conn, error) {
	conn, err := c.dial(ctx, address)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: timeoutOf(err)}
	}
	return conn, nil
}

// DialContext is Dial in the form that http.Transport and others take. It
// ignores the network.
func (c Config) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	conn, err := c.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (c Config) dial(ctx context.Context, address string) (*Conn, error) {
	c, err := c.complete()
	if err != nil {
		return nil, err
	}
	route, err := cm.Resolve(ctx, address, c.Options...)
	if err != nil {
		return nil, err
	}
	s, cq, err := newStream(route, c.BufferSize)
	if err != nil {
		return nil, errors.Join(err, route.Close(), closeCQ(cq))
	}
	conn, err := route.Connect(ctx, s.qp, s.options()...)
	if err != nil {
		return nil, errors.Join(err, route.Close(), cq.Close())
	}
	peer, err := decodeHello(conn.PrivateData())
	if err != nil {
		return nil, errors.Join(err, conn.Close(), cq.Close())
	}
	return newConn(conn, s, peer, c.KeepAlive), nil
}

// options are those that the protocol needs. Control messages spend no credits,
// so a peer must wait for a receive for as long as it takes.
func (s *stream) options() []cm.Option {
	return []cm.Option{cm.WithPrivateData(s.hello()), cm.WithReadDepths(0, 0), cm.WithRNRRetries(verbs.RetryForever)}
}

func closeCQ(cq *verbs.CQ) error {
	if cq == nil {
		return nil
	}
	return cq.Close()
}

// timeoutError gives an error the method by which net.OpError knows a timeout.
type timeoutError struct{ error }

func (e timeoutError) Unwrap() error { return e.error }
func (timeoutError) Timeout() bool   { return true }

func timeoutOf(err error) error {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, cm.ErrUnreachable) {
		return timeoutError{err}
	}
	return err
}
