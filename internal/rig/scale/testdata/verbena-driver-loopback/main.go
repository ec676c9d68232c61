// This makes a plugin of examples/loopback.
package main

import (
	_ "example.com/loopback"

	"github.com/verbena/verbena/plugin"
	"github.com/verbena/verbena/registry"
)

func main() { plugin.Serve(registry.Default.Drivers()[0]) }
