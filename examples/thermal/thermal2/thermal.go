// Package thermal2 is major version 2 of the thermal interface. Read takes a
// sensor now, which no minor version could have brought about.
package thermal2

import (
	"example.com/thermal"

	"github.com/verbena/verbena/iface"
)

// Def is the thermal interface, major version 2.
var Def = iface.Define[Table](thermal.GUID, "thermal", iface.V(2, 0))

// Table holds the calls. Temperatures are in degrees Celsius.
type Table struct {
	_ struct{}

	// Sensors returns the names of the sensors, sorted.
	Sensors func() ([]string, error) `since:"2.0"`
	// Read returns the temperature of one of them.
	Read func(sensor string) (float64, error) `since:"2.0"`
}
