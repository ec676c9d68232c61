package link

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/verbena/verbena/conformance/internal/suite"
)

// Client is the side that runs the cases. It is a [suite.Remote].
type Client struct {
	conn   net.Conn
	limit  time.Duration
	broken atomic.Bool

	mu  sync.Mutex
	in  *bufio.Reader
	err error
}

// Dial connects to a server. The limit is how long one reply may take.
func Dial(ctx context.Context, address string, limit time.Duration) (*Client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", WithPort(address))
	if err != nil {
		return nil, err
	}
	if _, err := io.WriteString(conn, Greeting); err != nil {
		_ = conn.Close() // the first error tells more
		return nil, err
	}
	return &Client{conn: conn, limit: limit, in: bufio.NewReader(conn)}, nil
}

// Call sends a request and waits for its reply. After an error, every call fails.
//
// It does not heed the context, which ends whenever a case fails: leaving a
// reply unread would cost the connection, and with it the cleaning up.
func (c *Client) Call(_ context.Context, request []byte) (reply []byte, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return nil, c.err
	}
	if err = c.conn.SetDeadline(time.Now().Add(c.limit)); err == nil {
		err = writeFrame(c.conn, kindData, request)
	}
	if err == nil {
		reply, err = readFrame(c.in, suite.MaxMessage)
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("it hung up: %w", err)
	}
	if err != nil {
		c.err = fmt.Errorf("the peer at %v: %w", c.conn.RemoteAddr(), err)
		c.broken.Store(true)
	}
	return reply, c.err
}

// Broken reports whether a call has failed.
func (c *Client) Broken() bool { return c.broken.Load() }

// Close hangs up, and wakes a call that waits.
func (c *Client) Close() error { return c.conn.Close() }
