package bridge

import (
	"github.com/verbena/verbena/iface"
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
var ErrHandle = crossing.ErrHandle

// Server is a stub's side of one interface of an open device. Its handles are
// safe for concurrent use; its other methods are for the stub function itself.
type Server crossing.Server

func (s *Server) end() *crossing.Server { return (*crossing.Server)(s) }

func (s *Server) device() *crossing.Local { return s.end().Device() }

// Version returns what [Client.Version] does in the host.
func (s *Server) Version() iface.Version { return s.end().Version() }

// Put returns a new Handle for a driver's object. The kinds of verbs are
// "verbs.Context", "verbs.PD", "verbs.MR", "verbs.MW", "verbs.CQ", "verbs.QP",
// "verbs.SRQ" and "verbs.AH", and their objects are the driver's handles.
func (s *Server) Put(kind string, object any) Handle {
	return Handle(s.device().Put(crossing.Object{Kind: kind, Value: object}))
}

// Get returns the object that Put was given, or an error that wraps ErrHandle.
func (s *Server) Get(kind string, h Handle) (any, error) { return s.device().Get(kind, uint64(h)) }

// Drop forgets a Handle.
func (s *Server) Drop(h Handle) { s.device().Drop(uint64(h)) }

// BeforeCall runs f before every method of every interface of the device. A stub
// that has a ring empties it there, so that no call overtakes it.
func (s *Server) BeforeCall(f func()) { s.device().BeforeCall = append(s.device().BeforeCall, f) }

// OnClose runs f when the host closes the device or ends, while the table can
// still be used.
func (s *Server) OnClose(f func()) { s.device().OnClose(f) }
