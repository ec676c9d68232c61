package bridge

import (
	"errors"
	"fmt"

	"github.com/verbena/verbena/plugin/internal/crossing"
)

// Handle stands for a driver's object outside the plugin, and is what proxies
// return where a table has an opaque handle. All interfaces of a device have the
// same handles. 0 stands for none.
type Handle uint64

// HandleOf returns the Handle in a table's opaque handle, or 0.
func HandleOf(opaque any) Handle {
	h, _ := opaque.(Handle)
	return h
}

// ErrHandle means that a handle is unknown, or is of another kind.
var ErrHandle = errors.New("no such handle")

// Server is a stub's side of one interface of an open device. Its handles are
// safe for concurrent use; its other methods are for the stub function itself.
type Server struct {
	device  *crossing.Local
	methods map[string]crossing.Handler
}

// Put returns a new Handle for a driver's object. The kinds of verbs are
// "verbs.Context", "verbs.PD", "verbs.MR", "verbs.MW", "verbs.CQ", "verbs.QP",
// "verbs.SRQ" and "verbs.AH", and their objects are the driver's handles.
func (s *Server) Put(kind string, object any) Handle {
	return Handle(s.device.Put(crossing.Object{Kind: kind, Value: object}))
}

// Get returns the object that Put was given, or an error that wraps ErrHandle.
func (s *Server) Get(kind string, h Handle) (any, error) {
	o := s.device.Get(uint64(h))
	if o.Kind != kind {
		return nil, fmt.Errorf("%w: %d is no %s", ErrHandle, h, kind)
	}
	return o.Value, nil
}

// Drop forgets a Handle.
func (s *Server) Drop(h Handle) { s.device.Drop(uint64(h)) }

// BeforeCall runs f before every method of every interface of the device. A stub
// that has a ring empties it there, so that no call overtakes it.
func (s *Server) BeforeCall(f func()) { s.device.BeforeCall = append(s.device.BeforeCall, f) }

// OnClose runs f when the host closes the device or ends, while the table can
// still be used.
func (s *Server) OnClose(f func()) { s.device.OnClose(f) }
