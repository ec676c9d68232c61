package bridge_test

import (
	"github.com/google/uuid"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/bridge"
)

// Carry an interface of one call. Both the host and the plugin run this, from an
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
