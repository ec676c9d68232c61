// Package thermalbridge carries the thermal interface between a plugin and its
// host. Both programs import it. It does not link gRPC.
package thermalbridge

import (
	"example.com/thermal"
	"example.com/thermal/thermal2"

	"github.com/verbena/verbena/plugin/bridge"
)

// Each major version is a table of its own, and has its own bridge.
func init() {
	bridge.Register(thermal.Def, proxy, stub)
	bridge.Register(thermal2.Def, proxy2, stub2)
}

const (
	read bridge.Method[bridge.None, float64] = "Read"
	peak bridge.Method[bridge.None, float64] = "Peak"
)

func proxy(c *bridge.Client) (*thermal.Table, error) {
	return &thermal.Table{
		Read: func() (float64, error) { return read.Call(c, bridge.None{}) },
		Peak: func() (float64, error) { return peak.Call(c, bridge.None{}) },
	}, nil
}

func stub(s *bridge.Server, table *thermal.Table) error {
	read.Serve(s, func(*bridge.Call, bridge.None) (float64, error) { return table.Read() })
	peak.Serve(s, func(*bridge.Call, bridge.None) (float64, error) { return table.Peak() })
	return nil
}

const (
	sensors    bridge.Method[bridge.None, []string] = "Sensors"
	readSensor bridge.Method[string, float64]       = "Read"
)

func proxy2(c *bridge.Client) (*thermal2.Table, error) {
	return &thermal2.Table{
		Sensors: func() ([]string, error) { return sensors.Call(c, bridge.None{}) },
		Read:    func(sensor string) (float64, error) { return readSensor.Call(c, sensor) },
	}, nil
}

func stub2(s *bridge.Server, table *thermal2.Table) error {
	sensors.Serve(s, func(*bridge.Call, bridge.None) ([]string, error) { return table.Sensors() })
	readSensor.Serve(s, func(_ *bridge.Call, sensor string) (float64, error) { return table.Read(sensor) })
	return nil
}
