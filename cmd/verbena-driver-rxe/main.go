// Verbena-driver-rxe is the rxe driver as a plugin: the userspace RoCEv2 device,
// and the kernel's Soft-RoCE. See docs/plugins.md.
package main

import (
	"github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/plugin"
)

func main() { plugin.Serve(rxe.Driver()) }
