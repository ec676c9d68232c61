package cm

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/verbs"
)

// closePatience is how long Close waits for the peer to confirm.
const closePatience = time.Second

// Conn is a connected QP. When either side ends the connection, the QP moves to
// state ERR and its requests are flushed. Close the Conn then too.
//
// A peer that dies without a word is noticed only by sending to it: the request
// then fails, and verbs.QP.Err tells why.
type Conn struct {
	*end
	qp   *verbs.QP
	peer Params

	finish  sync.Once
	cause   error
	done    chan struct{}
	settled chan struct{} // the driver has no more to say
	cancel  context.CancelFunc
	close   func() error
}

// newConn starts watching a connection. cause is set if it has ended already.
func newConn(e *end, qp *verbs.QP, peer Params, cause error) *Conn {
	c := &Conn{end: e, qp: qp, peer: peer, done: make(chan struct{}), settled: make(chan struct{})}
	ctx, cancel := context.WithCancel(context.Background())
	c.cancel, c.close = cancel, sync.OnceValue(c.shutDown)
	go func() {
		defer close(c.settled)
		if cause == nil {
			if _, cause = c.await(ctx, driver.EventDisconnected); cause == nil {
				cause = ErrDisconnected
			}
		}
		c.stop(cause)
	}()
	return c
}

// stop ends the connection, for the first cause. The QP stops before the peer is
// told, and is never touched again, so that its owner can reuse it.
func (c *Conn) stop(cause error) {
	c.finish.Do(func() {
		flush(c.qp)
		if c.table().Disconnect(c.id.Handle) != nil {
			c.cancel() // no event will follow
		}
		c.cause = cause
		close(c.done)
	})
}

// QP returns the connected QP.
func (c *Conn) QP() *verbs.QP { return c.qp }

// Context returns the verbs of the QP's device. It is shared as [Route.Context] is.
func (c *Conn) Context() *verbs.Context { return c.device.hca }

// LocalAddr returns this side's address.
func (c *Conn) LocalAddr() netip.AddrPort { return c.id.Local }

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.id.Remote }

// Peer returns what the peer said in its request or reply.
func (c *Conn) Peer() Params { return c.peer }

// PrivateData returns the data of the peer's request or reply, padded with zeros.
func (c *Conn) PrivateData() []byte { return c.peer.PrivateData }

// Done returns a channel that is closed once the connection has ended and the
// QP is in state ERR.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err returns nil while the connection is up, and then why it ended: ErrClosed
// if this side ended it, ErrDisconnected if the peer did, a [*RejectError] if the
// peer never got this side's confirmation, or ErrRemoved.
func (c *Conn) Err() error {
	select {
	case <-c.done:
		return failed("connection to", c.id.Remote.String(), c.cause)
	default:
		return nil
	}
}

// Disconnect ends the connection, and waits until the peer has confirmed or the
// retries have run out. Requests that have not completed are flushed, so wait
// for those that must arrive first. The QP and its CQs stay open until Close.
func (c *Conn) Disconnect(ctx context.Context) error {
	c.stop(ErrClosed)
	select {
	case <-c.settled:
		return nil
	case <-ctx.Done():
		return failed("Disconnect from", c.id.Remote.String(), ctx.Err())
	}
}

// Close is Disconnect for at most a second, and then frees the connection with
// the QP that CreateQP or the default made. A QP of the caller's own stays open,
// in state ERR. It is idempotent.
func (c *Conn) Close() error {
	return failed("close the connection to", c.id.Remote.String(), c.close())
}

func (c *Conn) shutDown() error {
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	_ = c.Disconnect(ctx) // without the peer's word, this side is down all the same
	c.cancel()
	<-c.settled
	return c.free()
}
