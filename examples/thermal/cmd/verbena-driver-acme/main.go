// Verbena-driver-acme is the acme driver as a plugin.
package main

import (
	"example.com/thermal/acme"
	_ "example.com/thermal/thermalbridge"

	"github.com/verbena/verbena/plugin"
)

func main() { plugin.Serve(acme.Driver()) }
