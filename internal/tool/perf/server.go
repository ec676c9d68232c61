package perf

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/verbena/verbena/internal/tool/rendezvous"
	"github.com/verbena/verbena/verbs"
)

// Serve is the other end of a [Client]'s tests, until the client closes. It
// passes each of the client's results to report, and closes conn.
func Serve(ctx context.Context, hca *verbs.Context, conn io.ReadWriteCloser, source rendezvous.Source, report func(Result)) error {
	c := newControl(ctx, conn)
	defer func() { _ = c.close() }() // nothing is left to send
	source = c.place(hca, source)
	for {
		request, err := c.receive()
		if errors.Is(err, errPeerLeft) {
			return nil
		}
		if err == nil {
			err = serveOne(c, hca, source, request, report)
		}
		if err != nil {
			return c.share(err)
		}
	}
}

func serveOne(c *control, hca *verbs.Context, source rendezvous.Source, request message, report func(Result)) error {
	if request.Config == nil {
		return errors.New("the client's request names no test")
	}
	if err := request.Config.Validate(); err != nil {
		return err
	}
	e := &end{Config: request.Config.withDefaults(), server: true}
	defer e.close()
	if err := e.open(hca, source); err != nil {
		return err
	}
	if err := c.join(e, request); err != nil {
		return err
	}
	if err := c.reply(hca, e); err != nil {
		return err
	}
	if err := e.answerUntilTold(c); err != nil {
		return err
	}
	if err := c.send(message{}); err != nil {
		return err
	}
	last, err := c.receive()
	if err != nil {
		return err
	}
	if r := last.Result; r == nil || r.Test != e.Test || (r.Latency != nil) != r.Test.IsLatency() || (r.Throughput != nil) == r.Test.IsLatency() {
		return errors.New("the client's result does not fit its test")
	}
	report(*last.Result)
	return nil
}

// reply describes e to the client, and through cm accepts its connections.
func (c *control) reply(hca *verbs.Context, e *end) error {
	m := describe(e)
	if !e.CM {
		return c.send(m)
	}
	listener, err := c.listen(hca)
	if err != nil {
		return err
	}
	defer listener.Close()
	m.Address = listener.Addr().String()
	if err := c.send(m); err != nil {
		return err
	}
	return e.accept(c.ctx, listener)
}

// errFinished is why a server's loop ends when all is well.
var errFinished = errors.New("the client has finished")

// answerUntilTold serves until the client says how many messages it sent, and
// then checks that as many arrived.
func (e *end) answerUntilTold(c *control) error {
	ctx, stop := context.WithCancelCause(c.ctx)
	defer stop(nil)
	var sent int64 // written before ctx ends with errFinished
	go func() {
		if m, err := c.receive(); err == nil {
			sent = m.Sent
			stop(errFinished)
		}
	}()
	e.begin(ctx)
	if err := e.answer(); !errors.Is(err, errFinished) {
		return err
	}
	arrived := e.arrived
	switch e.Test {
	case AtomicLat:
		arrived = int64(e.counter())
	case SendBW, SendRate:
		// A message may be acknowledged before its completion can be polled.
		e.begin(c.ctx)
		e.backoff.timeout = stallLimit
		if err := e.sink(sent); err != nil {
			return err
		}
		arrived = e.arrived
	case ReadLat, ReadBW, WriteBW: // these leave no count behind
		return nil
	}
	if arrived != sent {
		return fmt.Errorf("the client sent %d messages, and %d arrived", sent, arrived)
	}
	return nil
}

// answer plays the server's part until it is interrupted.
func (e *end) answer() error {
	switch e.Test {
	case SendLat, WriteLat:
		return e.echo()
	case SendBW, SendRate:
		return e.sink(-1)
	default:
		return e.lend()
	}
}

// lendPolls is how many polls a server makes between two yields, when it cannot
// tell those that move data from those that find nothing.
const lendPolls = 16

// lend serves one-sided requests. Nothing completes here, but polling lends a
// software device our processor.
func (e *end) lend() error {
	for e.Events {
		if _, err := e.await(); err != nil {
			return err
		}
	}
	for e.ctx.Err() == nil {
		for range lendPolls {
			if _, err := e.poll(); err != nil {
				return err
			}
		}
		e.backoff.yield()
	}
	return context.Cause(e.ctx)
}
