package bridge_test

import (
	"github.com/google/uuid"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/bridge"
)

// Carry an interface whose calls are all control calls. Both the host and the plugin
// run this, from an init function.
func ExampleDerive() {
	type Table struct {
		_    struct{}
		Read func(sensor int) (float64, error) `since:"1.0"`
	}
	def := iface.Define[Table](uuid.MustParse("83d2f6a9-1b7c-4e05-a4d8-5c9e0f3b7a16"), "thermometer", iface.V(1, 0))
	bridge.Derive(def)
}

// Write the bridge of one call by hand. Both the host and the plugin run this, from an
// init function.
func ExampleRegister() {
	type Table struct {
		_    struct{}
		Read func(sensor int) (float64, error) `since:"1.0"`
	}
	def := iface.Define[Table](uuid.MustParse("0c5a7e1e-4f0b-4d53-9a57-3f6d2b8c41e7"), "thermometer", iface.V(1, 0))

	const read bridge.Method[int, float64] = "Read"
	proxy := func(c *bridge.Client) (*Table, error) {
		return &Table{Read: func(sensor int) (float64, error) { return read.Call(c, sensor) }}, nil
	}
	stub := func(s *bridge.Server, table *Table) error {
		read.Serve(s, func(_ *bridge.Call, sensor int) (float64, error) { return table.Read(sensor) })
		return nil
	}
	bridge.Register(def, proxy, stub)
}
