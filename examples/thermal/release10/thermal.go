// Package release10 is package thermal as it was released at version 1.0. Code
// that imports it stands for code that was compiled before 1.1 existed.
package release10

import (
	"github.com/google/uuid"

	"github.com/verbena/verbena/iface"
)

// Def is the thermal interface, major version 1.
var Def = iface.Define[Table](uuid.MustParse("3f6b1c52-7d0a-4e8e-b5a4-19c2e07d6f83"), "thermal", iface.V(1, 0))

// Table holds the calls. Temperatures are in degrees Celsius.
type Table struct {
	_ struct{}

	// Read returns the temperature of the hottest sensor.
	Read func() (float64, error) `since:"1.0"`
}
