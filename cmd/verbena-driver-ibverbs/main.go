// Verbena-driver-ibverbs is the ibverbs driver as a plugin. It gives a static
// program, built without cgo, every device that the system's libibverbs has a
// provider for. See docs/plugins.md.
//
//	go build -tags ibverbs ./cmd/verbena-driver-ibverbs
//
// Built without that tag it has no devices, and opening one says why.
package main

import (
	_ "github.com/verbena/verbena/drivers/ibverbs" // registers the only driver of this program
	"github.com/verbena/verbena/plugin"
	"github.com/verbena/verbena/registry"
)

func main() { plugin.Serve(registry.Default.Drivers()[0]) }
