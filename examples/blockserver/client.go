package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/verbs"
)

const (
	// A request is tried this often, with a pause that doubles from firstPause.
	attempts   = 10
	firstPause = 10 * time.Millisecond
	// attemptTimeout is how a server is noticed that dies while it holds a request.
	attemptTimeout = time.Minute
)

// client has one buffer, which outlives its connections. It is for one goroutine.
type client struct {
	address string
	device  *cm.Device
	pd      *verbs.PD
	cq      *verbs.CQ
	data    *verbs.MR
	message *verbs.MR

	qp   *verbs.QP // these two are nil between connections
	conn *cm.Conn
}

func newClient(ctx context.Context, address string) (c *client, err error) {
	c = &client{address: address}
	if c.device, err = cm.OpenDevice(ctx, address); err != nil {
		return nil, err
	}
	if err := c.allocate(c.device.Context()); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *client) allocate(hca *verbs.Context) (err error) {
	if c.cq, err = hca.CreateCQ(verbs.CQConfig{Depth: 8}); err != nil {
		return err
	}
	if c.pd, err = hca.AllocPD(); err != nil {
		return err
	}
	if c.message, err = c.pd.Alloc(requestLen, 0); err != nil {
		return err
	}
	c.data, err = c.pd.Alloc(blockSize, verbs.LocalWrite|verbs.RemoteRead|verbs.RemoteWrite)
	return err
}

// buffer is what opWrite stores and opRead fills.
func (c *client) buffer() []byte { return c.data.Bytes() }

// do runs a request, and reconnects as needed: both operations can be repeated.
// However it ends, the server no longer touches the buffer.
func (c *client) do(ctx context.Context, op, block uint32) error {
	for attempt, pause := 1, firstPause; ; attempt, pause = attempt+1, 2*pause {
		err := c.attempt(ctx, request{op: op, block: block, buffer: c.data.Remote()})
		if err == nil || errors.Is(err, errRefused) {
			return err
		}
		c.hangUp()
		if attempt == attempts {
			return fmt.Errorf("block %d, after %d attempts: %w", block, attempts, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (c *client) attempt(ctx context.Context, r request) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	if err := c.connect(ctx); err != nil {
		return err
	}
	r.encode(c.message.Bytes())
	if _, err := c.qp.PostRecv(verbs.RecvWR{}); err != nil {
		return err
	}
	if _, err := c.qp.PostSend(verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{c.message.SGE()}}); err != nil {
		return err
	}
	var outcome error
	for range 2 { // the request's completion and the reply's, in either order
		var wc [1]verbs.WC
		if _, err := c.cq.Wait(ctx, wc[:]); err != nil {
			return err
		}
		if err := wc[0].Err(); err != nil {
			return errors.Join(err, c.qp.Err(), c.conn.Err())
		}
		if wc[0].Op == verbs.WCRecv && wc[0].Imm != statusOK {
			outcome = fmt.Errorf("block %d: %w", r.block, errRefused)
		}
	}
	return outcome
}

func (c *client) connect(ctx context.Context) (err error) {
	if c.conn != nil {
		return nil
	}
	if c.qp, err = c.pd.CreateQP(verbs.QPConfig{SendCQ: c.cq, SendDepth: 2, RecvDepth: 2}); err != nil {
		return err
	}
	c.conn, err = cm.Dial(ctx, c.address, cm.WithQP(c.qp), cm.WithPrivateData([]byte(greeting)))
	if refusal, ok := errors.AsType[*cm.RejectError](err); ok && refusal.Reason == cm.ReasonConsumer {
		return fmt.Errorf("%w: %q", err, bytes.TrimRight(refusal.PrivateData, "\x00"))
	}
	return err
}

// hangUp cancels the request in flight. Each step matters only for stopping the
// QP, which the last one does even if the others fail.
func (c *client) hangUp() {
	if c.qp == nil {
		return
	}
	_ = c.qp.Drain(context.Background())
	// The flushed completions must not pass for those of the next connection.
	for wcs, n := make([]verbs.WC, 4), 1; n > 0; {
		n, _ = c.cq.Poll(wcs)
	}
	if c.conn != nil {
		_ = c.conn.Close()
	}
	_ = c.qp.Close()
	c.qp, c.conn = nil, nil
}

func (c *client) close() {
	c.hangUp()
	// Nothing that these hold is still wanted.
	if c.pd != nil {
		_ = c.pd.Close()
	}
	if c.cq != nil {
		_ = c.cq.Close()
	}
	_ = c.device.Close()
}
