// Package bridge is what an interface needs in order to cross from a plugin to
// its host: calls, handles, descriptors and rings. It does not link gRPC.
//
// A bridge is a proxy, which is the interface's table in the host, and a stub,
// which calls the driver's table in the plugin. Both programs import the package
// that registers it:
//
//	const read bridge.Method[bridge.None, float64] = "Read"
//
//	func init() { bridge.Register(thermal.Def, proxy, stub) }
//
//	func proxy(c *bridge.Client) (*thermal.Table, error) {
//		return &thermal.Table{Read: func() (float64, error) { return read.Call(c, bridge.None{}) }}, nil
//	}
//
//	func stub(s *bridge.Server, table *thermal.Table) error {
//		read.Serve(s, func(*bridge.Call, bridge.None) (float64, error) { return table.Read() })
//		return nil
//	}
//
// Package plugin has the bridges of verbs, xrc, cm and mad. Applications and
// drivers need this package only for an interface of their own.
//
// A proxy must not trust what a reply or a ring holds: it checks whatever could
// crash its caller, and answers nonsense with [Client.Break].
package bridge
