package bridge

import (
	"context"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/internal/crossing"
)

// Client is a proxy's way to one interface of an open device. It is safe for
// concurrent use.
type Client crossing.Client

func (c *Client) end() *crossing.Client { return (*crossing.Client)(c) }

func (c *Client) device() *crossing.Remote { return c.end().Device() }

// Version returns the version of the interface that the device is offered at: the
// lowest of the two programs and the driver. A ring's records follow it.
func (c *Client) Version() iface.Version { return c.end().Version() }

// Gone is closed once the device has been removed, or its plugin has ended.
func (c *Client) Gone() <-chan struct{} { return c.device().Life.Done() }

// Err returns nil until Gone is closed, and then an error that wraps
// iface.ErrRemoved. It does not allocate.
func (c *Client) Err() error {
	if c.device().Life.Err() == nil {
		return nil
	}
	return context.Cause(c.device().Life)
}

// Remove records that the device has gone, for a proxy that learns of it other
// than from a call.
func (c *Client) Remove() { c.device().Remove(iface.ErrRemoved) }

// Break kills a plugin that has broken the protocol, which removes its devices.
// It returns what Err does from then on.
func (c *Client) Break(reason error) error { return c.device().Break(reason) }

// OnClose runs f once the device is closed and its last reference released.
func (c *Client) OnClose(f func()) { c.device().OnClose(f) }

// Shared returns the one value of type V that belongs to the open device of a
// Client or a Server. It starts as the zero value. The bridges of interfaces that
// work on the same objects keep what they share there.
func Shared[V any, Side *Client | *Server](side Side) *V {
	var scope *crossing.Scope
	switch side := any(side).(type) {
	case *Client:
		scope = &side.device().Scope
	case *Server:
		scope = &side.device().Scope
	}
	return scope.Shared((*V)(nil), new(V)).(*V)
}
