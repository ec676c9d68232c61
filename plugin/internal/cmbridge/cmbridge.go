// Package cmbridge carries connection management between a plugin and its host.
// All of it is control calls.
package cmbridge

import (
	"context"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/object"
)

func init() {
	bridge.Register(driver.Def, proxy, stub)
	bridge.RegisterError("cm.ErrAddrInUse", driver.ErrAddrInUse)
	bridge.RegisterError("cm.ErrNoRoute", driver.ErrNoRoute)
	bridge.RegisterError("cm.ErrUnreachable", driver.ErrUnreachable)
}

const kindID = "cm.ID"

type none = bridge.None

const (
	listen  bridge.Method[driver.ListenConfig, madeID] = "Listen"
	resolve bridge.Method[driver.RouteConfig, madeID]  = "Resolve"
)

var (
	connect    = object.Method[driver.Params, none]{Kind: kindID, Name: "Connect"}
	establish  = object.Method[none, none]{Kind: kindID, Name: "Establish"}
	accept     = object.Method[driver.Params, none]{Kind: kindID, Name: "Accept"}
	reject     = object.Method[[]byte, none]{Kind: kindID, Name: "Reject"}
	disconnect = object.Method[none, none]{Kind: kindID, Name: "Disconnect"}
	nextEvent  = object.Method[none, event]{Kind: kindID, Name: "NextEvent"}
	closeID    = object.Destructor{Kind: kindID, Name: "Close"}
)

// madeID is an ID whose Handle field is hidden by one that can cross.
type madeID struct {
	driver.ID
	Handle bridge.Handle
}

// event hides its Request in the same way.
type event struct {
	driver.Event
	Request madeID
}

func (m madeID) id() driver.ID {
	if m.Handle != 0 {
		m.ID.Handle = m.Handle
	}
	return m.ID
}

func proxy(c *bridge.Client) (*driver.Table, error) {
	return &driver.Table{
		Listen: func(config driver.ListenConfig) (driver.ID, error) {
			made, err := listen.Call(c, config)
			return made.id(), err
		},
		Resolve: func(ctx context.Context, config driver.RouteConfig) (driver.ID, error) {
			made, err := resolve.Wait(ctx, c, config)
			return made.id(), err
		},
		Connect:    func(id any, params driver.Params) error { return connect.Do(c, id, params) },
		Establish:  func(id any) error { return establish.Do(c, id, none{}) },
		Accept:     func(id any, params driver.Params) error { return accept.Do(c, id, params) },
		Reject:     func(id any, data []byte) error { return reject.Do(c, id, data) },
		Disconnect: func(id any) error { return disconnect.Do(c, id, none{}) },
		NextEvent: func(ctx context.Context, id any) (driver.Event, error) {
			e, err := nextEvent.Wait(ctx, c, id, none{})
			e.Event.Request = e.Request.id()
			return e.Event, err
		},
		Close: closeID.Proxy(c),
	}, nil
}

func stub(s *bridge.Server, t *driver.Table) error {
	made := func(id driver.ID, err error) (madeID, error) {
		h, err := object.Put(s, kindID, id.Handle, err)
		return madeID{id, h}, err
	}
	listen.Serve(s, func(_ *bridge.Call, config driver.ListenConfig) (madeID, error) { return made(t.Listen(config)) })
	resolve.Serve(s, func(c *bridge.Call, config driver.RouteConfig) (madeID, error) {
		return made(t.Resolve(c.Context, config))
	})
	connect.Serve(s, func(c object.Call, params driver.Params) (none, error) { return none{}, t.Connect(c.Object, params) })
	establish.Serve(s, func(c object.Call, _ none) (none, error) { return none{}, t.Establish(c.Object) })
	accept.Serve(s, func(c object.Call, params driver.Params) (none, error) { return none{}, t.Accept(c.Object, params) })
	reject.Serve(s, func(c object.Call, data []byte) (none, error) { return none{}, t.Reject(c.Object, data) })
	disconnect.Serve(s, func(c object.Call, _ none) (none, error) { return none{}, t.Disconnect(c.Object) })
	nextEvent.Serve(s, func(c object.Call, _ none) (e event, err error) {
		if e.Event, err = t.NextEvent(c.Context, c.Object); err == nil && e.Type == driver.EventRequest {
			e.Request, err = made(e.Event.Request, nil)
		}
		return e, err
	})
	closeID.Serve(s, t.Close)
	return nil
}
