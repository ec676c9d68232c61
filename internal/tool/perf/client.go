package perf

import (
	"context"
	"io"
	"math"
	"time"

	"github.com/verbena/verbena/internal/tool/rendezvous"
	"github.com/verbena/verbena/verbs"
)

// A Client is the end that chooses and times the tests.
type Client struct {
	hca     *verbs.Context
	control *control
	source  rendezvous.Source
}

// NewClient returns a client that owns conn, and works until ctx ends.
func NewClient(ctx context.Context, hca *verbs.Context, conn io.ReadWriteCloser, source rendezvous.Source) *Client {
	c := &Client{hca: hca, control: newControl(ctx, conn)}
	c.source = c.control.place(hca, source)
	return c
}

// Close closes the control stream, which ends the server.
func (c *Client) Close() error { return c.control.close() }

// Measure runs one test. After an error the client can only be closed.
func (c *Client) Measure(config Config) (Result, error) {
	r, err := c.measure(config)
	return r, c.control.share(err)
}

func (c *Client) measure(config Config) (Result, error) {
	if err := config.Validate(); err != nil {
		return Result{}, err
	}
	e := &end{Config: config.withDefaults()}
	defer e.close()
	if err := e.open(c.hca, c.source); err != nil {
		return Result{}, err
	}
	request := describe(e)
	request.Config = &e.Config
	reply, err := c.call(request)
	if err != nil {
		return Result{}, err
	}
	if err := c.control.join(e, reply); err != nil {
		return Result{}, err
	}
	r, sent, err := e.measure(c.control.ctx)
	if err != nil {
		return Result{}, err
	}
	if _, err := c.call(message{Sent: sent}); err != nil {
		return Result{}, err
	}
	return r, c.control.send(message{Result: &r})
}

func (c *Client) call(m message) (message, error) {
	if err := c.control.send(m); err != nil {
		return message{}, err
	}
	return c.control.receive()
}

// A span says when a loop has done enough.
type span struct {
	time     time.Duration
	messages int64
}

// measure warms up and then runs the test. It also returns the number of
// messages in both together.
func (e *end) measure(ctx context.Context) (Result, int64, error) {
	warmUp, full := span{min(e.Duration/10, time.Second), math.MaxInt64}, span{e.Duration, math.MaxInt64}
	if e.Iterations > 0 {
		warmUp, full = span{math.MaxInt64, e.Iterations / 10}, span{math.MaxInt64, e.Iterations}
	}
	loop := e.timeEach
	if !e.Test.IsLatency() {
		loop = newStream(e).run
	}
	e.begin(ctx)
	before, err := loop(warmUp)
	if err != nil {
		return Result{}, 0, err
	}
	r, err := loop(full)
	r.Test = e.Test
	r.Size = e.Size
	r.Verified = e.Verify
	return r, before.Messages + r.Messages, err
}
