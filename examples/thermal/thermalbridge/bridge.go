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
	bridge.Derive(thermal.Def)
	bridge.Derive(thermal2.Def)
}
